-- Scans one page of a hash for keys that have a holder or a reserved permit. It writes nothing.
--
-- KEYS   the hash
-- ARGV   the HSCAN cursor
-- Reply  the next cursor, then the id of each such key or corrupt record

-- include: common/errors
-- include: lease/record

local page = call('HSCAN', KEYS[1], ARGV[1], 'COUNT', 200)
local reply, fields = { page[1] }, page[2]
for i = 1, #fields, 2 do
  if string.sub(fields[i], 1, 1) == 'k' then
    local id = string.sub(fields[i], 2)
    local ok, result = pcall(load_record, KEYS[1], id)
    if not ok then require_corrupt(result) end
    if not ok or result.holder_count > 0 then reply[#reply + 1] = id end
  end
end
return reply
