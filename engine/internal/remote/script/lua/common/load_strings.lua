-- include: common/errors

-- The values of the keys, which are distinct, or of only the first ARGV[2]: a string
-- for each, or false if the key is absent. MGET also returns false for a key of another
-- type, which must not be overwritten, so that one's value is CORRUPT.
local value_count = ARGV[2] and ARGV[2] + 0 or #KEYS
local values
if value_count == 1 then
  values = { redis.pcall('GET', KEYS[1]) }
  if type(values[1]) == 'table' then
    require_corrupt(values[1])
    values[1] = CORRUPT
  end
else
  values = redis.call('MGET', unpack(KEYS, 1, value_count))
  local absent
  for i = 1, value_count do
    if not values[i] then
      absent = absent or {}
      absent[#absent + 1] = KEYS[i]
    end
  end
  if absent and redis.call('EXISTS', unpack(absent)) > 0 then
    for i = 1, value_count do
      if not values[i] and redis.call('EXISTS', KEYS[i]) == 1 then values[i] = CORRUPT end
    end
  end
end

