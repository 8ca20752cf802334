-- Reads and writes records. They are cached in the table values of load_strings.lua, so that each request of a batch
-- sees the writes of the earlier ones.

-- include: common/time
-- include: common/load_strings
-- include: limit/format

-- Returns the fields of the entry with the given id, which are zero if there is none or it has
-- expired, and then the expiry of the key's block. It validates the whole record.
local function read_entry(record, id)
  local expires_at, used, carry, timestamp, blocked_until = 0, 0, 0, 0, 0
  if record and (record == '' or #record % ENTRY_SIZE ~= 0) then raise_corrupt(nil, 'invalid record size') end
  for offset = 1, record and #record or 0, ENTRY_SIZE do
    local magic, entry_id, stored_expiry, stored_used, stored_carry, stored_timestamp = struct.unpack(ENTRY, record, offset)
    local is_valid = magic == MAGIC and stored_expiry + stored_used + stored_carry + stored_timestamp < MAX_FIELD_SUM -- false for NaN too
    if not is_valid then raise_corrupt(nil, 'invalid entry') end
    if stored_expiry > now then
      if entry_id == id then expires_at, used, carry, timestamp = stored_expiry, stored_used, stored_carry, stored_timestamp end
      if entry_id == BLOCK_ID then blocked_until = stored_expiry end
    end
  end
  return expires_at, used, carry, timestamp, blocked_until
end

-- Replaces the entry with the given id in the cached record KEYS[index], or removes it if
-- expires_at has passed. Other expired entries are removed too. If should_write is set, it then
-- writes the record, or deletes it if it is empty.
local function set_entry(index, id, expires_at, used, carry, timestamp, should_write)
  local old_record, record, other_entries, record_expires_at = values[index] or '', '', '', 0
  if expires_at > now then
    record, record_expires_at = struct.pack(ENTRY, MAGIC, id, expires_at, used, carry, timestamp), expires_at
  end
  for offset = 1, #old_record, ENTRY_SIZE do
    local _, entry_id, entry_expires_at = struct.unpack('<Hdd', old_record, offset)
    if entry_id ~= id and entry_expires_at > now then
      other_entries = other_entries .. string.sub(old_record, offset, offset + ENTRY_SIZE - 1)
      if entry_expires_at > record_expires_at then record_expires_at = entry_expires_at end
    end
  end
  record = id == GENERATION_ID and other_entries .. record or record .. other_entries -- as read_simple_record expects
  values[index] = record ~= '' and record
  if should_write and record == '' then
    call('DEL', KEYS[index])
  elseif should_write then
    call('SET', KEYS[index], record, 'PXAT', format_pxat(record_expires_at))
  end
end
