-- Bans the key and returns for how long: twice the last ban, if that is still remembered.
-- It lasts at least until the limit has room again, or the retry would earn the next ban.
local function ban(state, rule, wait)
  local counter = rule.counter
  if counter.bans == 0 then counter.bans_end = now + rule.ban_max end
  counter.bans = counter.bans + 1
  state.ban_length = min(max((state.ban_length or 0) * 2, rule.ban), rule.ban_max)
  wait = max(wait, state.ban_length)
  state.banned_until, state.ban_forgotten, state.changed = now + wait, now + wait + rule.ban_max, true
  return wait
end

