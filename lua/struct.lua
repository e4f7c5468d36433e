-- The part of Redis's struct library that the scripts use: big-endian unsigned integers.
local struct = {}

function struct.pack(format, ...)
  local values, bytes, n = { ... }, {}, 0
  for size in string.gmatch(format, 'I(%d)') do
    n = n + 1
    local value, base = values[n], #bytes
    for _ = 1, tonumber(size) do bytes[#bytes + 1] = 0 end
    for i = #bytes, base + 1, -1 do
      bytes[i] = value % 256
      value = (value - bytes[i]) / 256
    end
  end
  return string.char(unpack(bytes))
end

function struct.unpack(format, data, at)
  local values = {}
  for size in string.gmatch(format, 'I(%d)') do
    local value = 0
    for _ = 1, tonumber(size) do
      value = value * 256 + string.byte(data, at)
      at = at + 1
    end
    values[#values + 1] = value
  end
  values[#values + 1] = at
  return unpack(values)
end

