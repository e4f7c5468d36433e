-- One step of a sweep that only deletes, as a full Redis allows. It goes on from the cursor in
-- ARGV[1], and returns the next.
local found = call('HSCAN', KEYS[1], ARGV[1], 'COUNT', '5000')
local pairs_found = found[2]
for i = 2, #pairs_found, 2 do
  if read(RECORD, pairs_found[i], 1) <= now then call('HDEL', KEYS[1], pairs_found[i - 1]) end
end
return found[1]
