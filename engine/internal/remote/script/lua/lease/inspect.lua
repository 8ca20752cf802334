-- Lists the holders and waiters of one key.
--
-- KEYS   the hash
-- ARGV   the key's id; the maximum number of waiters
-- Reply  an ENTRY for each holder and waiter: its fence, or 0 for a waiter; its remaining time; 1 if
--        it is a reader; its label. Waiters with a reserved permit come first, then the wait queue.

-- include: lease/record

local ENTRY = '<ddHH'

local record, entries = load_record(KEYS[1], ARGV[1]), {}
save_record(record)

local function add_entry(token, expires_at, fence, is_shared)
  local label = string.sub(call('HGET', record.hash, 'l' .. token .. record.id) or '', 2)
  entries[#entries + 1] = struct.pack(ENTRY, fence, expires_at - now, is_shared and 1 or 0, #label) .. label
end

for index = 1, #record.expiries do
  local bucket = get_bucket(record, index)
  for offset = 1, #bucket, HOLDER_SIZE do
    local token, expires_at, fence = struct.unpack(HOLDER, bucket, offset)
    add_entry(token, expires_at, fence, record.is_shared)
  end
end

local waiter = record.head
for _ = 1, tonumber(ARGV[2]) do
  if not waiter then break end
  local token, expires_at, _, permits, _, _, next_token = struct.unpack(WAITER, waiter)
  if expires_at > now then add_entry(token, expires_at, 0, permits == 0) end
  waiter = next_token ~= NULL_TOKEN and require_waiter(record.hash, record.id, record.head, next_token)
end
return table.concat(entries)
