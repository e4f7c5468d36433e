-- Debits a fixed window's permits in advance, if it is open and far from full. All the leases
-- that are out stay within the rule's pool, which so bounds what can be unspent at a refusal.
local function lease(state, rule, size)
  local leased = (state.leased or 0) + size
  if state.used == 0 or leased > rule.pool or state.used + size + 10 * rule.pool > rule.count then return OVER end
  state.used, state.leased, state.changed = state.used + size, leased, true
  return FITS
end

