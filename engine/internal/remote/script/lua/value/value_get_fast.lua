-- The fast path of a cache read: returns small values and tags as they are stored.
--
-- KEYS   distinct keys of values or tags
-- ARGV   nothing; or any one argument, which makes the reply a pair of the following and the time
--        in milliseconds
-- Reply  for each key: its bytes; null if it is absent; or a number if the client must use
--        value_get.lua, which is the size of a large value and otherwise 1

-- include: value/size

local try, reply = redis.pcall, {}
for i = 1, #KEYS do
  local key = KEYS[i]
  local result = try('GETRANGE', key, '0', SMALL_VALUE_END)
  if result == '' then
    result = redis.call('EXISTS', key) == 1 and 1
  elseif #result == 0 or #result == LARGE_SIZE then -- an error reply is a table of length 0
    result = get_large_size(key)
  end
  reply[i] = result
end
if not ARGV[1] then return reply end
local time = redis.call('TIME')
return { reply, time[1] * 1000 + time[2] / 1000 }
