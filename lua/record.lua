-- The value of a key is one byte, then the notes if that byte is 1, then the algorithm's state.
-- The notes are the unsettled charges and the ban, which most keys never have.
--
-- Unsettled charges are summed by the ERA in which they were made. One that outlives the
-- next era stands as charged, so a sidecar that dies leaves nothing open for long.
local NOTES, ERA = '>I4I6I6I7I6I7', 300 * SECOND
local this_era = floor(now / ERA)

local function load_record(raw, rule)
  local algorithm = rule.algorithm
  if not raw or byte(raw, 1) == 0 then return algorithm.load(raw, 2, rule) end
  local era, recent, older, banned_until, ban_length, ban_forgotten, at = read(NOTES, raw, 2)
  local state = algorithm.load(raw, at, rule)
  local lapsed = 0
  if this_era == era + 1 then
    lapsed, older, recent = older, recent, 0
  elseif this_era > era then
    lapsed, older, recent = recent + older, 0, 0
  end
  if lapsed > 0 and algorithm.holds_unsettled then state.used, state.changed = min(state.used + lapsed, MOST), true end
  state.unsettled, state.older, state.expires = recent + older, older, nil
  if ban_forgotten > now then
    state.banned_until, state.ban_length, state.ban_forgotten = banned_until, ban_length, ban_forgotten
  end
  return state
end

-- Reports whether a charge was still unsettled, and marks it as settled.
local function close_charge(state, receipt, reserved)
  local unsettled, older = state.unsettled or 0, state.older or 0
  local era = floor(receipt / ERA)
  if era == this_era - 1 and older >= reserved then
    state.older = older - reserved
  elseif era < this_era or unsettled - older < reserved then
    return false
  end
  state.unsettled = unsettled - reserved
  return true
end

-- `expiries` keeps times as text, which is slow to make, for the many keys that expire together.
local function save_record(key, state, algorithm, expiries)
  local raw, ends = algorithm.save(state)
  local unsettled = state.unsettled or 0
  if unsettled > 0 or state.ban_forgotten then
    local older = state.older or 0
    raw = '\1' .. pack(NOTES, this_era, unsettled - older, older,
      state.banned_until or 0, state.ban_length or 0, state.ban_forgotten or 0) .. string.sub(raw, 2)
    if unsettled > 0 then ends = ends + 2 * ERA end
    ends = max(ends, state.ban_forgotten or 0)
  end
  if ends == state.expires then
    call('SET', key, raw, 'KEEPTTL')
  elseif ends > now then
    expiries[ends] = expiries[ends] or string.format('%d', ceil(ends / 1000))
    call('SET', key, raw, 'PXAT', expiries[ends])
  else
    call('DEL', key)
  end
end

