-- The holders of one key, as buckets: strings of HOLDERs in order of expiry. A small record has one
-- bucket inline. A large one has BUCKET_COUNT, each in its own field and loaded on demand, so a call
-- reads and writes no more than it would for a small one.
--
-- These functions take a record from load_record, and change it only in memory. They use:
--   buckets       the loaded buckets, by index
--   dirty         the indexes of the changed buckets, as a set
--   expiries      the first expiry of each bucket, or NO_EXPIRY
--   holder_count  including reservations

-- include: common/time
-- include: common/errors
-- include: lease/format

local NO_EXPIRY = 2 ^ 62

local function get_bucket_field(record, index) return 'b' .. string.char(index) .. record.id end

local function get_bucket(record, index)
  local bucket = record.buckets[index]
  if bucket then return bucket end
  bucket = ''
  if record.expiries[index] ~= NO_EXPIRY then
    local value = call('HGET', record.hash, get_bucket_field(record, index))
    if not value or string.byte(value) ~= 2 or #value % HOLDER_SIZE ~= 1 then
      raise_corrupt(nil, 'a bucket of holders is missing, or has an unexpected size or version')
    end
    bucket = string.sub(value, 2)
  end
  record.buckets[index] = bucket
  return bucket
end

-- Replaces a bucket that is loaded.
local function set_bucket(record, index, bucket)
  record.holder_count = record.holder_count + (#bucket - #record.buckets[index]) / HOLDER_SIZE
  record.buckets[index], record.dirty[index] = bucket, true
  record.expiries[index] = bucket == '' and NO_EXPIRY or struct.unpack('<d', bucket, 17)
end

-- Returns the expiry and fence of a token, then its bucket's index and its offset there; or nil.
local function find_holder(record, token)
  local index = string.byte(token) % #record.expiries + 1
  local bucket, offset = get_bucket(record, index), 0
  repeat offset = string.find(bucket, token, offset + 1, true) until not offset or offset % HOLDER_SIZE == 1
  if not offset then return nil end
  local expires_at, fence = struct.unpack('<dd', bucket, offset + 16)
  return expires_at, fence, index, offset
end

local function remove_holder(record, index, offset)
  local bucket = record.buckets[index]
  set_bucket(record, index, string.sub(bucket, 1, offset - 1) .. string.sub(bucket, offset + HOLDER_SIZE))
end

local function insert_holder(record, token, expires_at, fence)
  local index = string.byte(token) % #record.expiries + 1
  local bucket = get_bucket(record, index)
  local offset = #bucket + 1
  while offset > 1 and struct.unpack('<d', bucket, offset - 16) > expires_at do offset = offset - HOLDER_SIZE end
  local holder = struct.pack(HOLDER, token, expires_at, fence)
  set_bucket(record, index, string.sub(bucket, 1, offset - 1) .. holder .. string.sub(bucket, offset))
end

local function remove_expired_holders(record)
  local expiries = record.expiries
  for index = 1, #expiries do
    if expiries[index] <= now then
      local bucket, offset = get_bucket(record, index), 1
      while offset < #bucket and struct.unpack('<d', bucket, offset + 16) <= now do offset = offset + HOLDER_SIZE end
      set_bucket(record, index, string.sub(bucket, offset))
    end
  end
end

-- Distributes the inline bucket over BUCKET_COUNT buckets.
local function split_bucket(record)
  local inline = record.buckets[1]
  record.holder_count = 0
  for index = 1, BUCKET_COUNT do record.buckets[index], record.expiries[index] = '', NO_EXPIRY end
  for offset = 1, #inline, HOLDER_SIZE do
    local token, expires_at, fence = struct.unpack(HOLDER, inline, offset)
    insert_holder(record, token, expires_at, fence)
  end
end
