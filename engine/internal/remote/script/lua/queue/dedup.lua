-- Deduplication entries are the expiring fields of the marks hash. Each value starts with its
-- expiry time, and has an index member by which it is found once it has expired. The fields are:
--   'n' and a block   the nonces that have been applied, as a bit set
--   'c' and a source  a claimer's latest claim
--   'u' and an ID     a reservation by UniqueFor
--   'holds'           present while any reservation is
-- These writes are not buffered.
-- include: queue/index

local MINUTE = 60e6

-- Returns an entry's value, or nil if it is absent or expired, and its expiry time if it is stored.
local function get_dedup_entry(queue, field)
  local stored = call('HGET', queue.dedup_key, field)
  if not stored then return nil end
  if #stored < 7 then raise_corrupt(queue.dedup_key, 'has a truncated entry') end
  local expires_at = unpack_binary('>I7', stored)
  return expires_at > now and sub(stored, 8) or nil, expires_at
end

-- old_expires_at is the second result of get_dedup_entry.
local function set_dedup_entry(queue, field, value, expires_at, old_expires_at)
  if expires_at ~= old_expires_at then
    if old_expires_at then call('ZREM', queue.index_key, pack(SORT_KEY, DEDUP_EXPIRY, old_expires_at, 0) .. field) end
    call('ZADD', queue.index_key, '0', pack(SORT_KEY, DEDUP_EXPIRY, expires_at, 0) .. field)
    queue.has_new_dedup_expiry = true
  end
  call('HSET', queue.dedup_key, field, pack('>I7c0', expires_at, value))
end

local function delete_dedup_entry(queue, field)
  local _, expires_at = get_dedup_entry(queue, field)
  if expires_at then
    call('ZREM', queue.index_key, pack(SORT_KEY, DEDUP_EXPIRY, expires_at, 0) .. field)
    call('HDEL', queue.dedup_key, field)
  end
end

-- Stores an entry for at least NONCE_TTL. Its index member moves at most once a minute.
local function set_with_nonce_ttl(queue, field, value, old_expires_at)
  local is_long_enough = old_expires_at and old_expires_at >= now + NONCE_TTL
  set_dedup_entry(queue, field, value, is_long_enough and old_expires_at or now + NONCE_TTL + MINUTE, old_expires_at)
end

-- Deletes expired entries, up to more than one script can add.
local function delete_expired_entries(queue)
  local members = get_due_members(queue, DEDUP_EXPIRY, 2 * MAX_BATCH_SIZE)
  if members[1] then
    call('ZREM', queue.index_key, unpack(members))
    call('HDEL', queue.dedup_key, unpack(get_member_ids(members)))
  end
end

-- A request identifies nonces by a field, a word index and a bit mask. Returns the field's block,
-- which stays cached in blocks until save_nonce_blocks.
local function load_nonce_block(queue, blocks, field)
  if not blocks[field] then
    local value, expires_at = get_dedup_entry(queue, field)
    local ok, words = pcall(cmsgpack.unpack, value or '\144') -- an empty array
    ok = ok and type(words) == 'table'
    for _, word in pairs(ok and words or {}) do ok = ok and type(word) == 'number' end
    if not ok then raise_corrupt(queue.dedup_key, 'has a malformed block of nonces') end
    blocks[field] = { words = words, expires_at = expires_at, is_changed = false }
  end
  return blocks[field]
end

local function has_nonce(block, word_index, mask) return bit.band(block.words[word_index] or 0, mask) ~= 0 end

local function record_nonces(block, word_index, mask)
  if mask ~= 0 then block.words[word_index], block.is_changed = bit.bor(block.words[word_index] or 0, mask), true end
end

local function save_nonce_blocks(queue, blocks)
  for field, block in pairs(blocks) do
    if block.is_changed then set_with_nonce_ttl(queue, field, cmsgpack.pack(block.words), block.expires_at) end
  end
end
