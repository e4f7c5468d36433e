-- A window opens with its first charge and lasts one period. Stored: used, ends, and while
-- there are any, how much of used is leased to sidecars.
local fixed_window = { load = nil, wait = nil, charge = nil, settle = nil, usage = nil, save = nil }
algorithms[1] = fixed_window

function fixed_window.load(raw, at)
  if raw then
    local used, ends, after = read('>I6I7', raw, at)
    if ends > now then
      local state = { used = used, ends = ends, changed = false }
      if after <= #raw then state.leased = read('>I6', raw, after) end
      return state
    end
  end
  return { used = 0, ends = now, changed = false }
end

function fixed_window.wait(state, rule, cost)
  if state.used + cost <= rule.count then return 0 end
  return state.ends > now and state.ends - now or rule.period
end

function fixed_window.charge(state, rule, cost)
  if state.ends <= now then state.ends = now + rule.period end
  state.used = state.used + cost
end

-- A refund goes only to the window that was charged. A surplus is owed whenever it comes.
function fixed_window.settle(state, rule, receipt, reserved, amount)
  if amount > reserved then
    fixed_window.charge(state, rule, min(amount - reserved, MOST - state.used))
  elseif receipt >= state.ends - rule.period then
    state.used = max(state.used - (reserved - amount), 0)
    if state.leased then state.leased = state.leased > reserved and state.leased - reserved or nil end
  end
end

function fixed_window.usage(state)
  return state.used, state.ends - now
end

function fixed_window.save(state)
  if state.leased then return pack('>I7I1I6I7I6', state.ends, 0, state.used, state.ends, state.leased), state.ends end
  return pack('>I7I1I6I7', state.ends, 0, state.used, state.ends), state.ends
end

