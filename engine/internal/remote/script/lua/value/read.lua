-- The read that value_get.lua and value_get_readonly.lua share.

-- include: value/load
-- include: value/batch
-- include: value/tags

-- Returns the bytes of value that the item asked for, or nil and the size of a large value. The
-- data of a large value enters Lua only with FLAG_INLINE. With FLAG_PREFETCHED the client has read
-- the data with LRANGE, and needs only the header, to compare versions.
local function read_content(item, value)
  local key, flags = item.key, item.flags
  if bit.band(flags, FLAG_NO_DATA) > 0 then return get_header(value) end
  if value.is_list then
    if bit.band(flags, FLAG_PREFETCHED) > 0 then return value.bytes end
    if bit.band(flags, FLAG_INLINE) > 0 then return value.bytes .. call('LINDEX', key, '2') end
    local data_size = tonumber(call('LINDEX', key, '1'))
    if not data_size then raise_corrupt(nil, 'the size of the large value is not a number') end
    return nil, value.header_size + data_size
  end
  if #value.bytes < LARGE_SIZE then return value.bytes end
  if bit.band(flags, FLAG_INLINE) > 0 then return call('GET', key) end
  return nil, call('STRLEN', key)
end

-- Returns the status and the detail of a get. It calls on_miss(item, value) if the value is absent
-- or not live, and on_touch(item, value), which returns the new expiry, for FLAG_TOUCH. A script
-- that cannot write passes neither.
local function read_item(item, on_miss, on_touch)
  local value = load_value(item.key, bit.band(item.flags, FLAG_NO_DATA) > 0 and HEADER_END or SMALL_VALUE_END)
  if value and has_undeclared_tag(item, value) then return STATUS_NEEDS_TAGS, get_header(value) end
  if not (value and is_live(item, value)) then
    if on_miss and (value or item.index_key) then on_miss(item, value) end
    return STATUS_NO
  end
  if item.token_hash ~= '' and item.token_hash ~= value.token_hash then return STATUS_NO end
  local content, size = read_content(item, value)
  if not content then return STATUS_NEEDS_SIZE, size end

  local expires_at = value.deadline
  if bit.band(item.flags, FLAG_TOUCH) > 0 and expires_at > 0 then
    expires_at = on_touch(item, value)
  elseif value.idle > 0 then
    expires_at = call('PEXPIRETIME', item.key) + 1
  end
  return STATUS_YES + expires_at, content
end
