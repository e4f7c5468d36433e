-- One charge: whether it fits, spending it, and the answer to it.
local CHARGE, ANSWER = '>I2I2I5I1', '>I1I5I7I7'
local LAST, CHECK_ONLY, NO_BAN, NO_DELAY, LEASE = 1, 2, 4, 8, 16
local FITS, OVER, OVER_FOR_NOW, BANNED, CROWDED = 0, 1, 2, 3, 4

local function has(flags, flag) return flags % (2 * flag) >= flag end

-- Returns the code and the wait. It spends nothing, though it may begin a ban.
local function check(state, rule, cost, flags)
  local bannable = rule.ban > 0 and not has(flags, NO_BAN)
  if bannable and (state.banned_until or 0) > now then return BANNED, state.banned_until - now end
  local wait = rule.algorithm.wait(state, rule, cost)
  if wait == 0 then
    return state.new and not state.changed and rule.counter.keys >= rule.max_keys and CROWDED or FITS, 0
  end
  if cost > rule.burst then return OVER, wait end
  if wait <= rule.max_delay and not has(flags, NO_DELAY) then return FITS, wait end
  local unsettled = state.unsettled or 0
  if unsettled > 0 and rule.algorithm.usage(state) - unsettled + cost <= rule.burst then return OVER_FOR_NOW, min(wait, SECOND) end
  if bannable and rule.counter.bans < rule.max_keys then return BANNED, ban(state, rule, wait) end
  return (unsettled > 0 or state.leased) and OVER_FOR_NOW or OVER, wait
end

local function charge(state, rule, cost)
  if state.new and not state.changed then
    local counter = rule.counter
    if counter.keys == 0 then counter.keys_end = now + counter.span end
    counter.keys = counter.keys + 1
  end
  rule.algorithm.charge(state, rule, cost)
  if rule.provisional then state.unsettled = min((state.unsettled or 0) + cost, MOST) end
  state.changed = true
end

local answers, answered = { pack('>I7', now), nil }, 1

local function answer(state, rule, code, wait)
  local used, reset = rule.algorithm.usage(state)
  answered = answered + 1
  answers[answered] = pack(ANSWER, code, used < rule.burst and code ~= BANNED and rule.burst - used or 0, reset, wait)
end

