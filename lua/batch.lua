-- Decides a batch: one read for all keys, the work in memory, then one write for each key that
-- changed. Nothing is written before all is decided, as Redis keeps the writes of a failed script.
--
--   KEYS     the counters
--   ARGV[1]  the rules, as RULE
--   ARGV[2]  the settlements, as SETTLEMENT
--   ARGV[3]  the charges, as CHARGE; those of one request end with the LAST flag
--   returns  the time, then an ANSWER for each charge
local RULE, SETTLEMENT, CHARGE, ANSWER = '>I1I1I1I5I5I6I4I6I6I6I2I2I4I5', '>I2I2I5I5I7', '>I2I2I5I1', '>I1I5I7I7'
local ALGORITHMS, DEFINITIONS = { fixed_window }, { false, define_sliding_window, define_token_bucket, define_concurrency }
local LAST, CHECK_ONLY, NO_BAN, NO_DELAY, LEASE = 1, 2, 4, 8, 16
local FITS, OVER, OVER_FOR_NOW, BANNED, CROWDED = 0, 1, 2, 3, 4

local function has(flags, flag) return flags % (2 * flag) >= flag end

local function read_rules(packed)
  local rules, at = {}, 1
  while at <= #packed do
    local algorithm, shadow, provisional, count, burst, period, max_delay, ban_length, ban_max, holder, census, ban_census, max_keys, pool, after = read(RULE, packed, at)
    ALGORITHMS[algorithm] = ALGORITHMS[algorithm] or DEFINITIONS[algorithm]()
    rules[#rules + 1] = {
      algorithm = ALGORITHMS[algorithm], shadow = shadow == 1, provisional = provisional == 1,
      count = count, burst = burst, period = period, max_delay = max_delay, ban = ban_length, ban_max = ban_max, holder = holder, pool = pool,
      -- The new keys of a limit are themselves counted, in a fixed window.
      census = census > 0 and { key = census, algorithm = fixed_window, count = max_keys, period = max(period, SECOND) },
      -- So are its bans, which keep a key for far longer than a period.
      ban_census = ban_census > 0 and { key = ban_census, algorithm = fixed_window, count = max_keys, period = ban_max },
    }
    at = after
  end
  return rules
end

-- Lua can unpack only a few thousand values at once.
local function read_keys()
  if #KEYS <= 1000 then return call('MGET', unpack(KEYS)) end
  local values = {}
  for first = 1, #KEYS, 1000 do
    for i, value in ipairs(call('MGET', unpack(KEYS, first, min(first + 999, #KEYS)))) do values[first + i - 1] = value end
  end
  return values
end

local rules, stored, states, algorithms = read_rules(ARGV[1]), read_keys(), {}, {}

local function state_of(key, rule)
  local state = states[key]
  if not state then
    state = load_record(stored[key], rule)
    states[key], algorithms[key] = state, rule.algorithm
  end
  return state
end

local function settle_all(packed)
  local at = 1
  while at <= #packed do
    local key, index, amount, reserved, receipt
    key, index, amount, reserved, receipt, at = read(SETTLEMENT, packed, at)
    local rule = rules[index]
    local state = state_of(key, rule)
    rule.algorithm.settle(state, rule, receipt, reserved, amount, rule.provisional and close_charge(state, receipt, reserved))
    state.changed = true
  end
end

local function has_room(census)
  return not census or fixed_window.wait(state_of(census.key, census), census, 1) == 0
end

local function enrol(census)
  if not census then return end
  local state = state_of(census.key, census)
  fixed_window.charge(state, census, 1)
  state.changed = true
end

-- Returns the code and the wait of one charge. It spends nothing, though it may begin a ban.
local function check(key, state, rule, cost, flags)
  local bannable = rule.ban > 0 and not has(flags, NO_BAN)
  if bannable and (state.banned_until or 0) > now then return BANNED, state.banned_until - now end
  local wait = rule.algorithm.wait(state, rule, cost)
  if wait == 0 then
    return (stored[key] or state.changed or has_room(rule.census)) and FITS or CROWDED, 0
  end
  if cost > rule.burst then return OVER, wait end
  if wait <= rule.max_delay and not has(flags, NO_DELAY) then return FITS, wait end
  local unsettled = state.unsettled or 0
  if unsettled > 0 and rule.algorithm.usage(state) - unsettled + cost <= rule.burst then return OVER_FOR_NOW, min(wait, SECOND) end
  if bannable and has_room(rule.ban_census) then
    enrol(rule.ban_census)
    return BANNED, ban(state, rule, wait)
  end
  return (unsettled > 0 or state.leased) and OVER_FOR_NOW or OVER, wait
end

local function charge(key, state, rule, cost)
  if not stored[key] and not state.changed then enrol(rule.census) end
  rule.algorithm.charge(state, rule, cost)
  if rule.provisional then state.unsettled = min((state.unsettled or 0) + cost, MOST) end
  state.changed = true
end

local answers, answered = { pack('>I7', now) }, 1

local function answer(state, rule, code, wait)
  local used, reset = rule.algorithm.usage(state)
  answered = answered + 1
  answers[answered] = pack(ANSWER, code, used < rule.burst and code ~= BANNED and rule.burst - used or 0, reset, wait)
end

-- Checks every limit of the request whose charges start at `at`, then charges every limit,
-- or none. Shadow limits do the same among themselves, and have no say over the others.
local asked_keys, asked_rules, costs, codes, waits = {}, {}, {}, {}, {}
local function decide(packed, at)
  local n, passes, shadow_passes = 0, true, true
  local key, index, cost, flags
  repeat
    key, index, cost, flags, at = read(CHARGE, packed, at)
    local rule = rules[index]
    n = n + 1
    asked_keys[n], asked_rules[n], costs[n] = key, rule, not has(flags, CHECK_ONLY) and cost
    codes[n], waits[n] = check(key, state_of(key, rule), rule, cost, flags)
    if codes[n] ~= FITS then
      passes, shadow_passes = passes and rule.shadow, false
    end
  until has(flags, LAST)

  for i = 1, passes and n or 0 do
    local rule = asked_rules[i]
    if costs[i] and (shadow_passes or not rule.shadow) then charge(asked_keys[i], states[asked_keys[i]], rule, costs[i]) end
  end
  for i = 1, n do answer(states[asked_keys[i]], asked_rules[i], codes[i], waits[i]) end
  return at
end

settle_all(ARGV[2])

local charges, at = ARGV[3], 1
while at <= #charges do
  local key, index, cost, flags, after = read(CHARGE, charges, at)
  if flags == LAST then
    -- Most requests have one charge, which needs no second pass.
    local rule = rules[index]
    local state = state_of(key, rule)
    local code, wait = check(key, state, rule, cost, flags)
    if code == FITS then charge(key, state, rule, cost) end
    answer(state, rule, code, wait)
    at = after
  elseif flags == LAST + LEASE then
    local rule = rules[index]
    local state = state_of(key, rule)
    answer(state, rule, fixed_window.lease(state, rule, cost) and FITS or OVER, 0)
    at = after
  else
    at = decide(charges, at)
  end
end

local names, expiries = KEYS, {}
for key = 1, #names do
  local state = states[key]
  if state and state.changed then save_record(names[key], state, algorithms[key], expiries) end
end
return table.concat(answers)
