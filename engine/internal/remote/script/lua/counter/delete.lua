-- CounterSwap with CounterGetAndDelete, CounterGetReceipt or CounterDelete.
--
-- A receipt is a string: the serial of its sender's latest request on the key, a colon, and the
-- text that the request returned, which is empty if the counter was absent.
--
-- KEYS     for each call, its counter and then its receipt; the counter again if it has none
-- ARGV[1]  for each call, packed as Bsd: its action, its serial as text, and the receipt's TTL
-- Reply    for each call, the old text, null if there was none, or CORRUPT

-- include: common/time
-- include: counter/value

local GET_AND_DELETE, DELETE = 4, 5

-- While its slot migrates, another command on a deleted key would abort the script.
local deleted_keys = {}

local function get_with_receipt(key, receipt_key, should_delete, serial, ttl)
  local receipt = redis.pcall('GET', receipt_key)
  if type(receipt) == 'table' then return require_corrupt(receipt) and CORRUPT end
  if receipt then
    local receipt_serial, text = string.match(receipt, '^(%d+):(%-?%d*)$')
    if not receipt_serial then return CORRUPT end
    if receipt_serial == serial then return text ~= '' and text end
    if is_greater(receipt_serial, serial) then return false end -- a delayed duplicate
  end
  local old = should_delete and not deleted_keys[key] and read_counter(key)
  if old == CORRUPT then return old end
  call('SET', receipt_key, serial .. ':' .. (old or ''), 'PXAT', format_pxat(now + ttl))
  if old then deleted_keys[key] = call('UNLINK', key) end
  return old
end

local offset, reply = 1, {}
for i = 1, #KEYS / 2 do
  local action, serial, ttl
  action, serial, ttl, offset = struct.unpack('<Bsd', ARGV[1], offset)
  local key = KEYS[2 * i - 1]
  if action == DELETE then
    reply[i], deleted_keys[key] = not deleted_keys[key] and call('UNLINK', key) == 1 and '0', true
  else
    reply[i] = get_with_receipt(key, KEYS[2 * i], action == GET_AND_DELETE, serial, ttl)
  end
end
return reply
