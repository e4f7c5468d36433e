-- Decides the batch's requests in order, in memory.
local charges, charges_at = ARGV[3], 1
while charges_at <= #charges do
  local key, index, cost, flags, after = read(CHARGE, charges, charges_at)
  local rule = rules[index]
  if flags == LAST then
    -- Most requests have one charge, which needs no second pass.
    local state = state_of(key, rule)
    local code, wait = check(state, rule, cost, flags)
    if code == FITS then charge(state, rule, cost) end
    answer(state, rule, code, wait)
  elseif flags == LAST + LEASE then
    local state = state_of(key, rule)
    answer(state, rule, lease(state, rule, cost), 0)
  else
    after = decide_request(charges, charges_at)
  end
  charges_at = after
end

