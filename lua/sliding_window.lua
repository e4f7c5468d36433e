-- A log of charges, oldest first. Stored: used, then (time, amount) for each entry.
--
-- Once the log has EXACT entries, a charge joins the last one if both fall in the same
-- 1/EXACT of a period, and the entry takes the later time. So the log stays short whatever
-- the count, and the price is that a charge may be held up to 1/EXACT of a period too long.
local sliding_window = {}
local ENTRY, EXACT = 13, 256

function sliding_window.load(raw, at, rule)
  local state = { used = 0, log = '', ends = now, changed = false }
  if not raw then return state end
  state.used, at = read('>I6', raw, at)
  while at <= #raw do
    local time, amount = read('>I7I6', raw, at)
    if time + rule.period > now then
      state.log = string.sub(raw, at)
      state.ends = read('>I7', raw, #raw - ENTRY + 1) + rule.period
      break
    end
    state.used, at = state.used - amount, at + ENTRY
  end
  return state
end

function sliding_window.wait(state, rule, cost)
  local excess = state.used + cost - rule.count
  if excess <= 0 then return 0 end
  for at = 1, #state.log, ENTRY do
    local time, amount = read('>I7I6', state.log, at)
    excess = excess - amount
    if excess <= 0 then return time + rule.period - now end
  end
  return rule.period
end

function sliding_window.charge(state, rule, cost)
  local log, time = state.log, now
  state.used = state.used + cost
  if #log > 0 then
    local last, amount = read('>I7I6', log, #log - ENTRY + 1)
    local slice = ceil(rule.period / EXACT)
    if last >= now or (#log >= EXACT * ENTRY and now - now % slice <= last) then
      log, time, cost = string.sub(log, 1, #log - ENTRY), max(last, now), cost + amount
    end
  end
  state.log, state.ends = log .. pack('>I7I6', time, cost), time + rule.period
end

function sliding_window.settle(state, rule, receipt, reserved, amount)
  if amount > reserved then return sliding_window.charge(state, rule, min(amount - reserved, MOST - state.used)) end
  if receipt + rule.period <= now then return end
  -- The charge is in the first entry that is not older than it.
  local log = state.log
  local at = #log + 1
  while at > 1 and read('>I7', log, at - ENTRY) >= receipt do at = at - ENTRY end
  if at > #log then return end
  local time, held = read('>I7I6', log, at)
  local refund = min(reserved - amount, held)
  log = string.sub(log, 1, at - 1) .. (held > refund and pack('>I7I6', time, held - refund) or '') .. string.sub(log, at + ENTRY)
  state.used, state.log = state.used - refund, log
  state.ends = #log > 0 and read('>I7', log, #log - ENTRY + 1) + rule.period or now
end

function sliding_window.usage(state)
  return state.used, state.ends - now
end

function sliding_window.save(state)
  return pack('>I6', state.used) .. state.log, state.ends
end

