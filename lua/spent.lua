-- Walks about `count` fields of a hash from a cursor, adds those of spent records to the list, and
-- returns the next cursor. A header starts with its end too, and so is passed over.
local function list_spent(name, cursor, count, list)
  local found = call('HSCAN', name, string.format('%d', cursor), 'COUNT', string.format('%d', count))
  local fields_and_values = found[2]
  for i = 2, #fields_and_values, 2 do
    if read(RECORD, fields_and_values[i], 1) <= now then list[#list + 1] = fields_and_values[i - 1] end
  end
  return tonumber(found[1])
end

