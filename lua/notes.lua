-- A record's notes are its unsettled charges and its ban, which most keys never have.
--
-- Unsettled charges are summed by the ERA in which they were made. One that outlives the
-- next era lapses, and stands as charged, so a sidecar that dies leaves nothing open for long.
local NOTES, ERA = '>I4I6I6I7I6I7', 300 * SECOND

local function load_with_notes(raw, rule)
  local era, recent, older, banned_until, ban_length, ban_forgotten, at = read(NOTES, raw, RECORD_SIZE + 1)
  local this_era, lapses = floor(now / ERA), nil
  if this_era == era + 1 then
    lapses, older, recent = { this_era * ERA, older }, recent, 0
  elseif this_era > era then
    lapses, older, recent = { (era + 1) * ERA, older, (era + 2) * ERA, recent }, 0, 0
  end
  local state = rule.algorithm.load(raw, at, rule, lapses)
  state.unsettled, state.older = recent + older, older
  if ban_forgotten > now then
    state.banned_until, state.ban_length, state.ban_forgotten = banned_until, ban_length, ban_forgotten
  end
  return state
end

-- Returns the record with the state's notes in it, if there are any, and when it then stops mattering.
local function add_notes(state, raw, ends)
  local unsettled, older, ban_forgotten = state.unsettled or 0, state.older or 0, state.ban_forgotten or 0
  if unsettled == 0 and ban_forgotten == 0 then return raw, ends end
  ends = max(unsettled > 0 and ends + 2 * ERA or ends, ban_forgotten)
  local notes = pack(NOTES, floor(now / ERA), unsettled - older, older, state.banned_until or 0, state.ban_length or 0, ban_forgotten)
  return pack(RECORD, ends, 1) .. notes .. sub(raw, RECORD_SIZE + 1), ends
end

