-- CounterAdd: adds to counters. A counter is a decimal string, as INCRBY stores it.
--
-- KEYS     for each add, its key
-- ARGV[1]  for each add, packed as sd: its amount as text, and the TTL of a new key or 0
-- Reply    the sums, packed as doubles. Then, for each add whose result is not exact in a double,
--          its index from 1 and a text: the exact sum, 'overflow' or CORRUPT.

-- include: common/time
-- include: common/errors

local rows, offset, try, unpack_struct = ARGV[1], 1, redis.pcall, struct.unpack
local sums, reply = {}, { '' }

for i = 1, #KEYS do
  local key, amount, ttl, text
  amount, ttl, offset = unpack_struct('<sd', rows, offset)
  key = KEYS[i]
  local needs_ttl = ttl > 0 and call('EXISTS', key) == 0
  local sum = try('INCRBY', key, amount)
  if type(sum) == 'table' then
    if string.find(sum.err, 'would overflow', 1, true) then
      text = 'overflow'
    else
      if not string.find(sum.err, 'not an integer', 1, true) then require_corrupt(sum) end
      text = CORRUPT
    end
  elseif sum >= 2 ^ 53 or sum <= -2 ^ 53 then
    text = call('GET', key)
  end
  if needs_ttl then call('PEXPIREAT', key, format_pxat(now + ttl)) end
  if text then
    sum, reply[#reply + 1], reply[#reply + 2] = 0, i, text
  end
  sums[i] = sum
end
reply[1] = struct.pack('<' .. string.rep('d', #sums), unpack(sums))
return reply
