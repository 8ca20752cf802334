-- Reads and decodes the header of a value.

-- include: common/time
-- include: common/errors
-- include: value/format

-- load_value reuses this table, so a result is valid only until the next call.
local loaded_value = {
  bytes = '', is_list = false, header_size = 0, is_pending = false, version = '', created = 0, deadline = 0, idle = 0,
  token_hash = '', tag_count = 0, tag_names = {}, tag_versions = {},
}

-- Decodes into value the header that bytes starts with. If the header is longer than bytes, it
-- reads the rest from key.
local function decode_header(value, key, bytes)
  if #bytes < MIN_HEADER_SIZE or #bytes < MIN_HEADER_SIZE + string.byte(bytes, TOKEN_HASH_OFFSET) then
    raise_corrupt(nil, 'the value is shorter than a header')
  end
  local magic, flags, position
  magic, flags, value.header_size, value.version, value.created, value.deadline, value.idle, value.token_hash,
    value.tag_count, position = struct.unpack(HEADER_FORMAT, bytes)
  if magic ~= VALUE_MAGIC or flags > STORED_PENDING + STORED_TAGGED or value.version == ABSENT_VERSION then
    raise_corrupt(nil, 'the value has an unknown format')
  end
  local deadline, idle = value.deadline, value.idle
  local has_valid_times = deadline >= 0 and deadline < TIME_LIMIT and idle >= 0 and idle < TIME_LIMIT -- false for NaN
  if not has_valid_times then raise_corrupt(nil, 'the deadline or idle timeout of the value is out of range') end

  if value.header_size > #bytes then bytes = call('GETRANGE', key, 0, value.header_size - 1) end
  for i = 1, value.tag_count do
    -- A tag is an 8-byte version, a 2-byte size and a name.
    if position + 9 > #bytes or position + 9 + struct.unpack('<H', bytes, position + 8) > #bytes then
      raise_corrupt(nil, 'the tags of the value are truncated')
    end
    value.tag_versions[i], value.tag_names[i], position = struct.unpack('<c8Hc0', bytes, position)
  end
  if position ~= value.header_size + 1 then raise_corrupt(nil, 'the header size of the value is wrong') end
  if value.is_list and (value.header_size ~= #bytes or call('LLEN', key) ~= 3) then
    raise_corrupt(nil, 'the list is not a header, a size and data')
  end
  value.bytes, value.is_pending = bytes, flags % 2 == STORED_PENDING
end

-- Returns the value at key, live or not, or nil. Its bytes field has the header, and for a string
-- also the data up to end_offset.
local function load_value(key, end_offset)
  local bytes = redis.pcall('GETRANGE', key, '0', end_offset)
  if bytes == '' and call('EXISTS', key) == 0 then return nil end
  loaded_value.is_list = type(bytes) == 'table'
  if loaded_value.is_list then
    require_corrupt(bytes)
    bytes = call('LINDEX', key, '0')
  end
  decode_header(loaded_value, key, bytes)
  return loaded_value
end

local function get_header(value) return string.sub(value.bytes, 1, value.header_size) end
