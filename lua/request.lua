-- Checks every limit of the request whose charges start at `at`, then charges every limit,
-- or none. Shadow limits do the same among themselves, and have no say over the others.
local asked_states, asked_rules, costs, codes, waits = {}, {}, {}, {}, {}

local function decide_request(packed, at)
  local n, passes, shadow_passes = 0, true, true
  local key, index, cost, flags
  repeat
    key, index, cost, flags, at = read(CHARGE, packed, at)
    local rule = rules[index]
    n = n + 1
    asked_states[n], asked_rules[n], costs[n] = state_of(key, rule), rule, not has(flags, CHECK_ONLY) and cost
    codes[n], waits[n] = check(asked_states[n], rule, cost, flags)
    if codes[n] ~= FITS then
      passes, shadow_passes = passes and rule.shadow, false
    end
  until has(flags, LAST)

  for i = 1, passes and n or 0 do
    local rule = asked_rules[i]
    if costs[i] and (shadow_passes or not rule.shadow) then charge(asked_states[i], rule, costs[i]) end
  end
  for i = 1, n do answer(asked_states[i], asked_rules[i], codes[i], waits[i]) end
  return at
end

