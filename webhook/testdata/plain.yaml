metadata: {generateName: shop-}
spec:
  containers:
  - {name: shop, image: shop}
