-- Writes what changed. Nothing is written before all is decided, as Redis keeps the writes of a failed script.

-- Fields do not expire by themselves, so the batches that write a hash also walk it, and list the
-- spent records as drops. A round takes four fields for each new key and one for each millisecond, in
-- short steps, and half a period's rest follows. That keeps a hash within about twice a period's keys.
-- counter.swept is the time up to which the walk is paid for, so each new key sets it back by 4 ms.
local function sweep(name, counter, new_keys, drops)
  counter.swept = counter.swept - 4000 * new_keys
  local due = min((now - counter.swept) / 1000, 500 + 4 * new_keys)
  if due < 100 then return end
  counter.cursor = list_spent(name, counter.cursor, due, drops)
  counter.swept = counter.cursor > 0 and now or now + counter.span / 2
end

for i = 1, #counters do
  local name, counter = KEYS[i], counters[i]
  local fields, states, save, counted_until = counter.fields, counter.states, counter.algorithm.save, counter.keys_end
  local writes, written, drops, latest, new_keys = { HEADER_FIELD, '', nil, nil }, 2, {}, now, 0
  for key = 1, counter.size do
    local state = states[key]
    if state and state.changed then
      local raw, ends = save(state, counted_until)
      if state.unsettled or state.ban_forgotten then raw, ends = add_notes(state, raw, ends) end
      if ends > now then
        writes[written + 1], writes[written + 2] = fields[key], raw
        written = written + 2
        if ends > latest then latest = ends end
        if state.new then new_keys = new_keys + 1 end
      elseif not state.new then
        drops[#drops + 1] = fields[key]
      end
    end
  end
  if written > 2 then
    if counter.expires == 0 then counter.swept = now + counter.span end
    if counter.swept <= now then sweep(name, counter, new_keys, drops) end
  end
  -- Drops go first, as the sweep may have listed a field that is about to be written. Even a full
  -- Redis takes them, and then lets the script go on, so it never stops one half way.
  if drops[1] then call_on_list('HDEL', name, drops) end
  if written > 2 then
    -- The hash outlives its last record by a second or two, so that few batches have to move its expiry.
    local expires = counter.expires < latest + SECOND and latest + 2 * SECOND or counter.expires
    writes[2] = pack(HEADER, expires, counter.swept, counter.cursor, counter.keys, counter.keys_end, counter.bans, counter.bans_end)
    call_on_list('HSET', name, writes)
    if expires > counter.expires then call('PEXPIREAT', name, string.format('%d', expires / 1000)) end
  end
end

