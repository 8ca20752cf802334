-- CounterSwap with CounterSet, CounterSetWithTTL or CounterSetIfGreater: replaces values.
--
-- KEYS     for each call, its key
-- ARGV[1]  for each call, packed as Bsd: its action, its value as text, and its TTL or 0
-- Reply    for each call, the old text, null if there was none, or CORRUPT

-- include: common/time
-- include: counter/value

local SET_WITH_TTL, SET_IF_GREATER = 2, 3

local offset, reply = 1, {}
for i = 1, #KEYS do
  local action, value, ttl
  action, value, ttl, offset = struct.unpack('<Bsd', ARGV[1], offset)
  local key = KEYS[i]
  local old = read_counter(key)
  if old ~= CORRUPT and (action ~= SET_IF_GREATER or not old or string.sub(old, 1, 1) == '-' or is_greater(value, old)) then
    if old and action ~= SET_WITH_TTL then
      call('SET', key, value, 'KEEPTTL')
    elseif ttl > 0 then
      call('SET', key, value, 'PXAT', format_pxat(now + ttl))
    else
      call('SET', key, value)
    end
  end
  reply[i] = old
end
return reply
