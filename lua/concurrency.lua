-- The slots that each sidecar holds. Stored: (holder, slots, until) for each.
--
-- A sidecar reports all that it holds, on each release and every few seconds, so a lost
-- message is mended by the next, and the slots of a dead sidecar lapse after HOLD.
local concurrency = {}
algorithms[4] = concurrency
local HOLD = 10 * SECOND

function concurrency.load(raw, at)
  local state = { used = 0, slots = {}, ends = {}, changed = false }
  while raw and at <= #raw do
    local holder, slots, ends
    holder, slots, ends, at = read('>I6I6I7', raw, at)
    if ends > now then
      state.used, state.slots[holder], state.ends[holder] = state.used + slots, slots, ends
    end
  end
  return state
end

-- Nobody knows when a slot will be free, so the wait is a guess.
function concurrency.wait(state, rule, cost)
  return state.used + cost <= rule.count and 0 or SECOND
end

function concurrency.settle(state, rule, _, _, slots)
  local holder = rule.holder
  state.used = state.used - (state.slots[holder] or 0) + slots
  state.slots[holder], state.ends[holder] = slots > 0 and slots or nil, now + HOLD
end

function concurrency.charge(state, rule, cost)
  concurrency.settle(state, rule, now, 0, (state.slots[rule.holder] or 0) + cost)
end

function concurrency.usage(state)
  return state.used, 0
end

function concurrency.save(state)
  local entries, ends = {}, now
  for holder, slots in pairs(state.slots) do
    entries[#entries + 1] = pack('>I6I6I7', holder, slots, state.ends[holder])
    ends = max(ends, state.ends[holder])
  end
  return pack(RECORD, ends, 0) .. table.concat(entries), ends
end

