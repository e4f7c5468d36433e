-- Settlements correct earlier charges, before the batch's own are decided.

-- Reports whether a charge was still unsettled, and marks it as settled.
local function close_charge(state, receipt, reserved)
  local unsettled, older = state.unsettled or 0, state.older or 0
  local age = floor(now / ERA) - floor(receipt / ERA)
  if age == 1 and older >= reserved then
    state.older = older - reserved
  elseif age > 0 or unsettled - older < reserved then
    return false
  end
  state.unsettled = unsettled - reserved
  return true
end

local settlements, settlements_at = ARGV[2], 1
while settlements_at <= #settlements do
  local key, index, amount, reserved, receipt, after = read('>I2I2I5I5I7', settlements, settlements_at)
  local rule = rules[index]
  local state = state_of(key, rule)
  rule.algorithm.settle(state, rule, receipt, reserved, amount, rule.provisional and close_charge(state, receipt, reserved))
  state.changed, settlements_at = true, after
end

