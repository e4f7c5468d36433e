-- One step of a sweep that only deletes, as a full Redis allows. It goes on from the cursor in
-- ARGV[1], and returns the next.
local spent = {}
local cursor = list_spent(KEYS[1], tonumber(ARGV[1]), 5000, spent)
for i = 1, #spent do call('HDEL', KEYS[1], spent[i]) end
return string.format('%d', cursor)
