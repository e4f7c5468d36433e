-- A log of charges, oldest first. Stored: used, then (time, amount) for each entry.
--
-- Once the log has EXACT entries, a charge joins the last one if both fall in the same
-- 1/EXACT of a period, and the entry takes the later time. So the log stays short whatever
-- the count, and the price is that a charge may be held up to 1/EXACT of a period too long.
--
-- The log is copied only when it is saved. Until then its entries lie at the offsets
-- state.first to state.last of state.raw, and state[offset] stands in for each that was
-- edited or added, none of them before state.edited.
local sliding_window = {}
algorithms[2] = sliding_window
local ENTRY, ENTRY_SIZE, EXACT = '>I7I6', 13, 256

local function get_entry(state, at)
  if state[at] then return read(ENTRY, state[at], 1) end
  return read(ENTRY, state.raw, at)
end

local function set_entry(state, at, time, amount)
  state[at], state.edited = pack(ENTRY, time, amount), min(state.edited, at)
end

function sliding_window.load(raw, at, rule)
  local used, first, last, ends = 0, 1, 1 - ENTRY_SIZE, now
  if raw then
    used, first = read('>I6', raw, at)
    last = #raw - ENTRY_SIZE + 1
    while first <= last do
      local time, amount = read(ENTRY, raw, first)
      if time + rule.period > now then
        ends = read(ENTRY, raw, last) + rule.period
        break
      end
      used, first = used - amount, first + ENTRY_SIZE
    end
  end
  return { used = used, raw = raw or '', first = first, last = last, edited = last + ENTRY_SIZE, ends = ends, changed = false }
end

function sliding_window.wait(state, rule, cost)
  local excess = state.used + cost - rule.count
  if excess <= 0 then return 0 end
  for at = state.first, state.last, ENTRY_SIZE do
    local time, amount = get_entry(state, at)
    excess = excess - amount
    if excess <= 0 then return time + rule.period - now end
  end
  return rule.period
end

function sliding_window.charge(state, rule, cost)
  local at, time, held = state.last + ENTRY_SIZE, now, 0
  if at > state.first then
    local latest, amount = get_entry(state, state.last)
    if latest >= now or (at - state.first >= EXACT * ENTRY_SIZE and now - now % ceil(rule.period / EXACT) <= latest) then
      at, time, held = state.last, max(latest, now), amount
    end
  end
  set_entry(state, at, time, held + cost)
  state.used, state.last, state.ends = state.used + cost, at, time + rule.period
end

function sliding_window.settle(state, rule, receipt, reserved, amount)
  if amount > reserved then return sliding_window.charge(state, rule, min(amount - reserved, MOST - state.used)) end
  if amount == reserved or receipt + rule.period <= now then return end
  -- The charge is in the first entry that is not older than it.
  local at = state.last + ENTRY_SIZE
  while at > state.first and get_entry(state, at - ENTRY_SIZE) >= receipt do at = at - ENTRY_SIZE end
  if at > state.last then return end
  local time, held = get_entry(state, at)
  local refund = min(reserved - amount, held)
  set_entry(state, at, time, held - refund)
  state.used, state.ends = state.used - refund, now
  while state.last >= state.first do
    time, held = get_entry(state, state.last)
    if held > 0 then
      state.ends = time + rule.period
      break
    end
    state.last = state.last - ENTRY_SIZE
  end
end

function sliding_window.usage(state)
  return state.used, state.ends - now
end

function sliding_window.save(state, counted_until)
  local edited, ends = min(state.edited, state.last + ENTRY_SIZE), max(state.ends, counted_until)
  local tail = ''
  for at = edited, state.last, ENTRY_SIZE do
    local time, amount = get_entry(state, at)
    if amount > 0 then tail = tail .. pack(ENTRY, time, amount) end
  end
  return pack('>I7I1I6', ends, 0, state.used) .. sub(state.raw, state.first, edited - 1) .. tail, ends
end

