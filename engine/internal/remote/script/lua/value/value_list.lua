-- Reads one page of each index, in score order. Unlike a ZSCAN cursor, a score stays valid after
-- a restart or a failover.
--
-- KEYS     for each item its index
-- ARGV[1]  the page size; a full page also includes every ID with the same score as its last
-- ARGV[2…] for each item the score that its page starts after
-- Reply    for each item { ids } for the last page, { ids, tied ids, last score } for a full page,
--          or {} if the key has another type

-- include: common/errors

local page_size, reply = ARGV[1], {}
for i = 1, #KEYS do
  local index_key, min_score = KEYS[i], '(' .. ARGV[1 + i]
  local ids = redis.pcall('ZRANGE', index_key, min_score, '+inf', 'BYSCORE', 'LIMIT', '0', page_size)
  if ids.err then
    require_corrupt(ids)
    reply[i] = {}
  elseif #ids < tonumber(page_size) then
    reply[i] = { ids }
  else
    local last_score = redis.call('ZRANGE', index_key, min_score, '+inf', 'BYSCORE', 'LIMIT', #ids - 1, '1', 'WITHSCORES')[2]
    reply[i] = { ids, redis.call('ZRANGE', index_key, last_score, last_score, 'BYSCORE'), tonumber(last_score) }
  end
end
return reply
