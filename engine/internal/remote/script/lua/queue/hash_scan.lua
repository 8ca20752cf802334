-- QueueList and WorkerList: read one page of each of several hashes.
--
-- KEYS: the hashes. ARGV: for each, a cursor and a pattern.
-- Reply: the time, and for each hash the reply of HSCAN, or nil if the key has another type.
-- include: common/time
-- include: common/errors

local reply = { now }
for i = 1, #KEYS do
  local ok, page = pcall(call, 'HSCAN', KEYS[i], ARGV[2 * i - 1], 'MATCH', ARGV[2 * i], 'COUNT', '200')
  if not ok then require_corrupt(page) end
  reply[i + 1] = ok and page
end
return reply
