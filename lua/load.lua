-- The keys of one counter are the fields of one hash, so that a batch reads them all with one
-- command and writes them with another. One more field is the hash's header: when the hash
-- expires, how far the sweep has come, and the tallies of new keys and of bans with their ends.
local HEADER_FIELD, HEADER = 'header, whose name is long so that Redis keeps the hash as a table', '>I7I7I7I4I7I4I7'
local KEY_SIZE = 16

-- Lua can unpack only a few thousand values at once.
local function call_on_list(command, name, list)
  if #list <= 1000 then return call(command, name, unpack(list)) end
  local values = {}
  for first = 1, #list, 1000 do
    local part = call(command, name, unpack(list, first, min(first + 999, #list)))
    for i = 1, type(part) == 'table' and #part or 0 do values[first + i - 1] = part[i] end
  end
  return values
end

local counters = { nil }
for i = 1, #KEYS do
  local packed, fields = ARGV[3 + i], { nil, nil }
  local size = #packed / KEY_SIZE
  for key = 1, size do fields[key] = sub(packed, (key - 1) * KEY_SIZE + 1, key * KEY_SIZE) end
  fields[size + 1] = HEADER_FIELD
  local stored = call_on_list('HMGET', KEYS[i], fields)
  -- A hash that does not exist yet has a header of zeros.
  local expires, swept, cursor, keys, keys_end, bans, bans_end = read(HEADER, stored[size + 1] or string.rep('\0', 43), 1)
  counters[i] = {
    size = size, fields = fields, stored = stored, states = { nil }, expires = expires, swept = swept, cursor = cursor,
    keys = keys_end > now and keys or 0, keys_end = keys_end, bans = bans_end > now and bans or 0, bans_end = bans_end,
  }
end

local rules, rules_at = { nil }, 1
while rules_at <= #ARGV[1] do
  local counter, algorithm, shadow, provisional, count, burst, period, max_delay, ban, ban_max, holder, max_keys, pool, after =
    read('>I2I1I1I1I5I5I6I4I6I6I6I4I5', ARGV[1], rules_at)
  local rule = {
    counter = counters[counter], algorithm = algorithms[algorithm], shadow = shadow == 1, provisional = provisional == 1,
    count = count, burst = burst, period = period, max_delay = max_delay, ban = ban, ban_max = ban_max,
    holder = holder, max_keys = max_keys, pool = pool,
  }
  -- All the rules of a counter have one algorithm and one period.
  rule.counter.algorithm, rule.counter.span = rule.algorithm, max(period, SECOND)
  rules[#rules + 1], rules_at = rule, after
end

local function state_of(key, rule)
  local counter = rule.counter
  local state = counter.states[key]
  if state then return state end
  local raw, ends, noted = counter.stored[key], 0, 0
  if raw then ends, noted = read(RECORD, raw, 1) end
  if ends <= now then
    state = rule.algorithm.load(nil, nil, rule)
    state.new = true
  elseif noted == 0 then
    state = rule.algorithm.load(raw, RECORD_SIZE + 1, rule)
  else
    state = load_with_notes(raw, rule)
  end
  counter.states[key] = state
  return state
end

