---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ratelimitpolicies.weir.dev
spec:
  group: weir.dev
  names:
    kind: RateLimitPolicy
    listKind: RateLimitPolicyList
    plural: ratelimitpolicies
    shortNames:
    - wrl
    singular: ratelimitpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[*].name
      name: Target
      type: string
    - jsonPath: .status.pods
      name: Pods
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: RateLimitPolicy limits the HTTP and gRPC requests that reach
          the pods of a Service.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says which requests are limited, and how.
            properties:
              clientIP:
                description: |-
                  ClientIP says where the client's address is read. It is required once a limit uses
                  that address.
                properties:
                  header:
                    description: Header holds the address, such as Forwarded or X-Real-IP.
                      It is X-Forwarded-For if omitted.
                    maxLength: 128
                    type: string
                  source:
                    description: |-
                      Source is Connection when clients connect directly, and Header when they come
                      through an ingress or another proxy.
                    enum:
                    - Connection
                    - Header
                    type: string
                  trustedProxies:
                    description: TrustedProxies are the peers whose header is believed.
                    properties:
                      cidrs:
                        description: CIDRs are address ranges, such as 10.0.0.0/8,
                          or single addresses.
                        items:
                          maxLength: 64
                          type: string
                        maxItems: 64
                        type: array
                      namespaces:
                        description: Namespaces are trusted with all their pods, such
                          as the ingress controller's.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 16
                        type: array
                    type: object
                required:
                - source
                type: object
              failureMode:
                description: |-
                  FailureMode applies while limiterd or Redis gives no answer in time. With Local, the
                  default, each pod enforces its share of each count. Allow passes every request, and
                  Deny answers 503.
                enum:
                - Local
                - Allow
                - Deny
                type: string
              failureTimeout:
                description: |-
                  FailureTimeout is how long a request waits for that answer, from 10ms to 10s. It is
                  250ms if omitted.
                maxLength: 32
                type: string
              jwt:
                description: JWT says how bearer tokens are verified. It is required
                  once a limit reads a claim.
                properties:
                  audiences:
                    description: Audiences must include one of the token's aud values.
                    items:
                      maxLength: 512
                      type: string
                    maxItems: 16
                    type: array
                  issuer:
                    description: Issuer must equal the token's iss claim.
                    maxLength: 512
                    type: string
                  jwks:
                    description: JWKS is the issuer's public keys, as a JSON Web Key
                      Set.
                    maxLength: 16384
                    type: string
                  jwksURI:
                    description: JWKSURI is the URL from which each sidecar fetches
                      the issuer's public keys.
                    maxLength: 1024
                    type: string
                  verifiedUpstream:
                    description: |-
                      VerifiedUpstream believes any token that has not expired. Set it only if every
                      request has passed a proxy that verifies tokens.
                    type: boolean
                type: object
              maxBodyBytes:
                description: |-
                  MaxBodyBytes is the largest request body that a limit keyed on the body reads; a
                  larger one gets 413. It is 1048576 if omitted.
                format: int64
                maximum: 16777216
                minimum: 1
                type: integer
              mode:
                description: Mode is the mode of the limits that set none. It is Enforce
                  if omitted.
                enum:
                - Enforce
                - Shadow
                type: string
              refusal:
                description: Refusal replaces the answer to refused requests, on routes
                  that have none of their own.
                properties:
                  body:
                    description: Body replaces the problem document that names the
                      limit.
                    maxLength: 8192
                    type: string
                  contentType:
                    description: |-
                      ContentType describes the body. If omitted it is application/json for a JSON object
                      or array, and text/plain otherwise. Text is marked as UTF-8 unless it names a charset.
                    maxLength: 128
                    type: string
                  corsOrigins:
                    description: |-
                      CORSOrigins are the origins whose scripts may read the refusal, such as
                      https://shop.example.com, or * for any.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 32
                    type: array
                  headers:
                    additionalProperties:
                      description: Value is a short text.
                      maxLength: 1024
                      type: string
                    description: 'Headers are added to the answer, as name: value.'
                    maxProperties: 16
                    type: object
                  status:
                    description: Status is 429 if omitted. A 200 with a stock body
                      lets a route degrade.
                    format: int32
                    maximum: 599
                    minimum: 200
                    type: integer
                type: object
              responseHeaders:
                description: ResponseHeaders picks the headers that tell a client
                  its quota. It is XRateLimit if omitted.
                enum:
                - XRateLimit
                - IETF
                - None
                type: string
              routes:
                description: |-
                  Routes select requests and limit them. Every route that matches applies, so their
                  order does not matter. A request passes only if all their limits pass.
                items:
                  description: Route selects requests and limits them.
                  properties:
                    defer:
                      description: Defer stores requests and answers 202, to deliver
                        them later within the limits.
                      properties:
                        attempts:
                          description: Attempts is how often delivery is tried before
                            the request is kept as failed. It is 10 if omitted.
                          format: int32
                          maximum: 10
                          minimum: 1
                          type: integer
                        backoff:
                          description: Backoff is Fixed (if omitted), or Exponential,
                            which doubles the interval after each attempt, up to 1d.
                          enum:
                          - Fixed
                          - Exponential
                          type: string
                        delay:
                          description: Delay is the time before the first attempt,
                            up to 7d. There is none if it is omitted.
                          maxLength: 32
                          type: string
                        interval:
                          description: Interval is the time from a failed attempt
                            to the next, up to 1d. It is 10s if omitted.
                          maxLength: 32
                          type: string
                        maxPending:
                          description: MaxPending is how many of the route's requests
                            may wait; further ones get 429. It is 10000 if omitted.
                          format: int64
                          maximum: 10000000
                          minimum: 1
                          type: integer
                        maxPendingBytes:
                          description: |-
                            MaxPendingBytes bounds the size of the route's stored requests, failed ones included; further
                            ones get 429. It is 67108864 (64 MiB) if omitted.
                          format: int64
                          maximum: 68719476736
                          minimum: 1024
                          type: integer
                        when:
                          description: When is Always, or OverLimit for only the requests
                            that a limit has no room for.
                          enum:
                          - Always
                          - OverLimit
                          type: string
                      required:
                      - when
                      type: object
                    except:
                      description: Except lists paths that the route leaves out.
                      items:
                        maxLength: 512
                        type: string
                      maxItems: 16
                      type: array
                    headers:
                      description: Headers must all match.
                      items:
                        description: HeaderMatch tests one request header, by either
                          value or present.
                        properties:
                          name:
                            description: Name is the header's name.
                            maxLength: 128
                            type: string
                          present:
                            description: Present asks that the header be there (true)
                              or not (false). An empty header is not there.
                            type: boolean
                          value:
                            description: Value must equal the header's value, or one
                              of them if it has several.
                            maxLength: 1024
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 8
                      type: array
                    hosts:
                      description: |-
                        Hosts limits the route to these hosts, on any port. *.example.com covers every
                        name below example.com. If omitted, all match.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 16
                      type: array
                    limits:
                      description: |-
                        Limits must all pass. A refused request spends nothing from any of them.
                        Only a route that always defers may have none.
                      items:
                        description: Limit allows a count of requests in a period.
                        properties:
                          algorithm:
                            description: |-
                              Algorithm is FixedWindow if omitted: a period starts with its first request.
                              SlidingWindow never passes more than count in any span of one period. TokenBucket
                              refills steadily, up to burst. LeakyBucket spaces requests evenly, and needs maxDelay.
                              Concurrency limits the requests in flight.
                            enum:
                            - FixedWindow
                            - SlidingWindow
                            - TokenBucket
                            - LeakyBucket
                            - Concurrency
                            type: string
                          ban:
                            description: Ban shuts out a key that goes over the limit.
                              It needs an IP key type or by.
                            properties:
                              duration:
                                description: Duration is the length of a first ban.
                                maxLength: 32
                                type: string
                              max:
                                description: |-
                                  Max is the longest ban: each repeat doubles the last, until the key has been quiet for
                                  this long. It is duration if omitted, so that bans do not grow.
                                maxLength: 32
                                type: string
                            required:
                            - duration
                            type: object
                          burst:
                            description: Burst is the size of a TokenBucket. It is
                              count if omitted.
                            format: int64
                            maximum: 1000000000000
                            minimum: 1
                            type: integer
                          by:
                            description: |-
                              By splits the counter by values of the request: header.NAME, query.NAME, cookie.NAME,
                              param.NAME, path, method, host, bearer, jwt.CLAIM, body.FIELD, caller.namespace or
                              caller.serviceAccount.
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 4
                            type: array
                          cost:
                            description: Cost is what one request spends. It is 1
                              if omitted.
                            properties:
                              fixed:
                                description: Fixed is charged before the request goes
                                  on. It is 1 if omitted.
                                format: int64
                                maximum: 1000000000000
                                minimum: 1
                                type: integer
                              fromResponse:
                                description: |-
                                  FromResponse is where the response states the real cost: header.NAME, or a field of a
                                  JSON body or event stream, such as body.usage.total_tokens. The fixed cost is corrected
                                  to that figure, and stands if none comes.
                                maxLength: 256
                                type: string
                            type: object
                          count:
                            description: Count is how many requests pass in a period,
                              or are in flight at once for Concurrency. 0 refuses
                              all.
                            format: int64
                            maximum: 1000000000000
                            minimum: 0
                            type: integer
                          countOnly:
                            description: |-
                              CountOnly lists the outcomes that count, such as 401, 5xx or grpc-16. Every request is
                              charged up front, and refunded if it ends otherwise.
                            items:
                              description: Outcome is a status such as 401, a class
                                such as 5xx, or a gRPC code such as grpc-16.
                              maxLength: 16
                              x-kubernetes-int-or-string: true
                            maxItems: 16
                            type: array
                          key:
                            description: Key names the counter of a Key or KeyIP limit.
                            maxLength: 128
                            type: string
                          keyType:
                            description: |-
                              KeyType says which requests share a counter. Route, the default: all on the route.
                              RouteIP: each client's on the route. IP: each client's, over all of the Service's IP
                              limits. Key: all that name the same key in the namespace. KeyIP: that, for each client.
                            enum:
                            - Route
                            - RouteIP
                            - IP
                            - Key
                            - KeyIP
                            type: string
                          maxDelay:
                            description: MaxDelay holds a request for up to this long,
                              at most 1m, instead of refusing it.
                            maxLength: 32
                            type: string
                          mode:
                            description: Mode is the policy's mode if omitted.
                            enum:
                            - Enforce
                            - Shadow
                            type: string
                          name:
                            description: Name is shown in refusals and logs. If omitted
                              it is made from the route's name and the period.
                            maxLength: 63
                            type: string
                          onMissing:
                            description: |-
                              OnMissing is for a request that lacks one of those values. Shared, the default, counts
                              all such requests together; Skip leaves them unlimited; Refuse refuses them.
                            enum:
                            - Shared
                            - Skip
                            - Refuse
                            type: string
                          overrides:
                            description: Overrides give some requests another count.
                              The first that matches wins.
                            items:
                              description: Override gives the requests that match
                                it another count, or none.
                              properties:
                                burst:
                                  description: |-
                                    Burst is the size of the TokenBucket for these requests. If omitted it is the limit's
                                    burst where that is set, and this count otherwise.
                                  format: int64
                                  maximum: 1000000000000
                                  minimum: 1
                                  type: integer
                                count:
                                  description: Count replaces the limit's count.
                                  format: int64
                                  maximum: 1000000000000
                                  minimum: 0
                                  type: integer
                                unlimited:
                                  description: Unlimited exempts these requests from
                                    the limit.
                                  type: boolean
                                when:
                                  additionalProperties:
                                    description: Values are alternatives, of which
                                      one must match.
                                    items:
                                      description: Value is a short text.
                                      maxLength: 1024
                                      type: string
                                    maxItems: 64
                                    minItems: 1
                                    type: array
                                  description: |-
                                    When maps sources to values, such as jwt.plan: [pro]. Each source must have one of its
                                    values. The source ip takes CIDRs, and sha256:HEX stands for a secret value.
                                    A path or host is compared whole, with no wildcard.
                                  maxProperties: 4
                                  minProperties: 1
                                  type: object
                              required:
                              - when
                              type: object
                            maxItems: 32
                            type: array
                          period:
                            description: Period is from 1ms to 366d. Every algorithm
                              but Concurrency needs one.
                            maxLength: 32
                            type: string
                          scope:
                            description: |-
                              Scope is Cluster, the default, for one count over all pods. With Pod each pod has a
                              token bucket of its own, and Redis is not asked.
                            enum:
                            - Cluster
                            - Pod
                            type: string
                        required:
                        - count
                        type: object
                      maxItems: 8
                      type: array
                    methods:
                      description: Methods limits the route to these methods; GET
                        covers HEAD. If omitted, all match.
                      items:
                        maxLength: 32
                        type: string
                      maxItems: 16
                      type: array
                    name:
                      description: Name is unique in the policy, and is part of the
                        names of the route's counters.
                      maxLength: 63
                      minLength: 1
                      type: string
                    path:
                      description: |-
                        Path is matched exactly, with {name} for any one segment and a final /* for a prefix
                        and all below it. Letter case, the query and extra slashes are ignored. It is /* if omitted.
                      maxLength: 512
                      type: string
                    refusal:
                      description: Refusal replaces the answer to the requests that
                        this route refuses.
                      properties:
                        body:
                          description: Body replaces the problem document that names
                            the limit.
                          maxLength: 8192
                          type: string
                        contentType:
                          description: |-
                            ContentType describes the body. If omitted it is application/json for a JSON object
                            or array, and text/plain otherwise. Text is marked as UTF-8 unless it names a charset.
                          maxLength: 128
                          type: string
                        corsOrigins:
                          description: |-
                            CORSOrigins are the origins whose scripts may read the refusal, such as
                            https://shop.example.com, or * for any.
                          items:
                            maxLength: 256
                            type: string
                          maxItems: 32
                          type: array
                        headers:
                          additionalProperties:
                            description: Value is a short text.
                            maxLength: 1024
                            type: string
                          description: 'Headers are added to the answer, as name:
                            value.'
                          maxProperties: 16
                          type: object
                        status:
                          description: Status is 429 if omitted. A 200 with a stock
                            body lets a route degrade.
                          format: int32
                          maximum: 599
                          minimum: 200
                          type: integer
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 64
                minItems: 1
                type: array
              targetRefs:
                description: TargetRefs are the Services, in the policy's namespace,
                  whose pods are limited.
                items:
                  description: TargetRef names a Service, in the shape that Gateway
                    API policies use.
                  properties:
                    group:
                      description: Group is empty, as a Service is in the core group.
                      enum:
                      - ""
                      - core
                      type: string
                    kind:
                      description: Kind is Service, also if omitted.
                      enum:
                      - Service
                      type: string
                    name:
                      description: Name is the Service's name.
                      maxLength: 63
                      minLength: 1
                      type: string
                    sectionName:
                      description: SectionName picks one port of the Service by name.
                        If omitted, every TCP port is covered.
                      maxLength: 63
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - routes
            - targetRefs
            type: object
          status:
            description: Status says whether the policy is in force.
            properties:
              conditions:
                description: Conditions are Accepted, Enforced, and Ready, which sums
                  them up.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deferred:
                description: Deferred is the backlog of the routes that defer, if
                  there is one.
                properties:
                  failed:
                    description: Failed have used all their attempts.
                    format: int64
                    type: integer
                  pending:
                    description: Pending are yet to be delivered.
                    format: int64
                    type: integer
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              pods:
                description: Pods is how many of the targets' ready pods enforce this
                  generation, such as 2/3.
                maxLength: 32
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
