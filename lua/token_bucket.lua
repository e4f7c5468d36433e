-- A debt of tokens that drains at `count` a period and may reach `burst`. Stored: used (whole
-- tokens), part (of the next token to drain, in 1/period), time, and the rate last asked for.
--
-- A provisional charge does not drain until it is settled: if it did, a late refund would
-- hand back tokens that others have spent since. It is held in state.unsettled instead,
-- until it is settled or lapses.
local token_bucket = {}
algorithms[3] = token_bucket

-- Returns the quotient and remainder of a * b / c, exactly, for a, b and c below 2^48,
-- 2^52 and 2^48. The quotient stops at LONGEST.
local function mul_div(a, b, c)
  local product = a * b
  if product < 2 ^ 52 then
    local quotient = floor(product / c)
    return min(quotient, LONGEST), product - quotient * c
  end
  if product / c >= LONGEST then return LONGEST, 0 end
  local quotient, remainder = 0, 0
  for shift = 51, 0, -3 do
    local sum = remainder * 8 + a * (floor(b / 2 ^ shift) % 8)
    local whole = floor(sum / c)
    quotient, remainder = quotient * 8 + whole, sum - whole * c
  end
  return quotient, remainder
end

-- The time until `tokens` more whole tokens have drained.
local function time_to_drain(state, tokens)
  if tokens <= 0 then return 0 end
  if state.rate == 0 then return state.period end
  local quotient, remainder = mul_div(state.period, tokens, state.rate)
  if quotient == LONGEST then return LONGEST end
  return min(state.time - now + quotient + ceil((remainder - state.part) / state.rate), LONGEST)
end

local function drain(state, time)
  local drained, part = mul_div(state.rate, max(time - state.time, 0), state.period)
  part = part + state.part
  if part >= state.period then drained, part = drained + 1, part - state.period end
  if drained < state.used then
    state.used, state.part, state.time = state.used - drained, part, max(state.time, time)
  else
    state.used, state.part, state.time = 0, 0, time
  end
end

function token_bucket.load(raw, at, rule, lapses)
  local state = { used = 0, part = 0, time = now, rate = rule.count, period = rule.period, changed = false }
  if not raw then return state end
  state.used, state.part, state.time, state.rate = read('>I6I6I7I5', raw, at)
  for i = 1, lapses and #lapses or 0, 2 do
    drain(state, lapses[i])
    state.used = min(state.used + lapses[i + 1], MOST)
  end
  drain(state, now)
  return state
end

-- An edit of the count changes the rate from the first request that sees it.
local function follow_rate(state, rule)
  if state.rate ~= rule.count and rule.count > 0 then
    state.rate, state.changed = rule.count, state.changed or state.used + (state.unsettled or 0) > 0
  end
end

function token_bucket.wait(state, rule, cost)
  follow_rate(state, rule)
  if cost > rule.burst then return rule.period end
  local owed = state.used + (state.unsettled or 0) + cost
  local wait = time_to_drain(state, owed - rule.burst)
  -- No turn is promised to a request whose debt could not be stored.
  return owed > MOST and max(wait, rule.max_delay + 1) or wait
end

function token_bucket.charge(state, rule, cost)
  if not rule.provisional then state.used = state.used + cost end
end

function token_bucket.settle(state, rule, _, reserved, amount, was_unsettled)
  follow_rate(state, rule)
  state.used = min(state.used + (was_unsettled and amount or max(amount - reserved, 0)), MOST)
end

function token_bucket.usage(state)
  local used = state.used + (state.unsettled or 0)
  return used, time_to_drain(state, used)
end

function token_bucket.save(state, counted_until)
  local _, reset = token_bucket.usage(state)
  local ends = max(now + reset, counted_until)
  return pack('>I7I1I6I6I7I5', ends, 0, state.used, state.part, state.time, state.rate), ends
end

