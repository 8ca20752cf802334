-- Loads and saves the record of one key. In addition to the members that holders.lua describes:
--   hash, id            where it is stored
--   value               the stored value, or false
--   head                the head WAITER, or nil
--   is_shared           the holders are readers
--   has_shared_waiters  a reader has joined the wait queue since it was last empty

-- include: common/time
-- include: common/errors
-- include: lease/format
-- include: lease/holders
-- include: lease/wait_queue

local MAX_DEQUEUED = 1000

-- Returns a record without its expired holders. It writes nothing.
local function load_record(hash, id)
  local value = call('HGET', hash, 'k' .. id)
  local record = {
    hash = hash, id = id, value = value, holder_count = 0, buckets = { '' }, expiries = { NO_EXPIRY }, dirty = {},
  }
  if not value then return record end

  local version, flags = string.byte(value, 1, 2)
  flags = flags or 0
  local offset = 3 + flags % 2 * WAITER_SIZE
  local size, has_buckets = #value - offset + 1, bit.band(flags, HAS_BUCKETS) > 0
  local is_valid_size = has_buckets and size == 8 + 8 * BUCKET_COUNT or not has_buckets and size % HOLDER_SIZE == 0
  if version ~= (flags > HAS_WAITERS and 2 or 1) or flags > 15 or #value <= 2 or size < 0 or not is_valid_size then
    raise_corrupt(nil, 'a lock record has an unexpected size or version')
  end
  record.head = offset > 3 and string.sub(value, 3, offset - 1) or nil
  record.is_shared, record.has_shared_waiters = bit.band(flags, IS_SHARED) > 0, flags >= HAS_SHARED_WAITERS
  if has_buckets then
    record.holder_count, record.buckets = struct.unpack('<d', value, offset), {}
    record.expiries = { struct.unpack('<' .. string.rep('d', BUCKET_COUNT), value, offset + 8) }
    record.expiries[BUCKET_COUNT + 1] = nil -- struct.unpack's next offset
  else
    set_bucket(record, 1, string.sub(value, offset))
  end
  remove_expired_holders(record)
  return record
end

-- Reports whether the holders leave room for a caller with permits, which is 0 for a reader.
local function can_admit(record, permits)
  if record.holder_count == 0 then return true end
  if record.is_shared then return permits == 0 end
  return record.holder_count < permits
end

-- Reserves the free permits for the first waiters. After MAX_DEQUEUED, the next call continues.
local function reserve_permits(record)
  for _ = 1, MAX_DEQUEUED do
    local head = record.head
    if not head then return end
    local token, expires_at, _, permits, subscriber_id = struct.unpack(WAITER, head)
    if expires_at > now and not can_admit(record, permits) then return end
    record.head = remove_waiter(record.hash, record.id, head, head)
    if expires_at > now then
      record.is_shared = permits == 0
      insert_holder(record, token, expires_at, 0)
      notify_waiter(record.hash, subscriber_id, token)
    end
  end
end

-- Reserves the free permits, and writes the record if it changed or force_write is set. Returns the
-- first expiry of a holder.
local function save_record(record, force_write)
  reserve_permits(record)
  local hash, head, has_holders = record.hash, record.head, record.holder_count > 0
  local next_expiry = has_holders and math.min(unpack(record.expiries)) or now + 1000
  local flags, body = has_holders and record.is_shared and IS_SHARED or 0, ''
  if head then
    flags = flags + HAS_WAITERS + (record.has_shared_waiters and HAS_SHARED_WAITERS or 0)
    -- The head would otherwise sleep past the expiry of a lease granted since its last request.
    local _, _, poll_at, _, subscriber_id = struct.unpack(WAITER, head)
    if next_expiry < poll_at then notify_waiter(hash, subscriber_id, head) end
  end

  if #record.expiries == 1 then
    body = record.buckets[1]
  else
    for index in pairs(record.dirty) do
      local field, bucket = get_bucket_field(record, index), record.buckets[index]
      if bucket == '' then call('HDEL', hash, field) else call('HSET', hash, field, '\2' .. bucket) end
    end
    if has_holders then
      flags = flags + HAS_BUCKETS
      body = struct.pack('<d' .. string.rep('d', BUCKET_COUNT), record.holder_count, unpack(record.expiries))
    end
  end

  if head or has_holders then
    local value = string.char(flags > HAS_WAITERS and 2 or 1, flags) .. (head or '') .. body
    if force_write or value ~= record.value then call('HSET', hash, 'k' .. record.id, value) end
  elseif record.value then
    call('HDEL', hash, 'k' .. record.id)
  end
  return next_expiry
end
