-- include: common/time
-- include: limit/format

-- Returns the four fields of the entry with the given id, then the expiry and the value of the
-- generation, or 0 and nil. It returns nothing unless the record has only that entry and at most a
-- generation entry after it, both valid and unexpired.
local function read_simple_record(record, id)
  if #record ~= ENTRY_SIZE and #record ~= 2 * ENTRY_SIZE then return end
  local magic, entry_id, expires_at, used, carry, timestamp = struct.unpack(ENTRY, record)
  if magic == MAGIC and entry_id == id and expires_at > now and expires_at + used + carry + timestamp < MAX_FIELD_SUM then
    if #record == ENTRY_SIZE then return expires_at, used, carry, timestamp, 0 end
    local next_magic, next_id, generation_expires_at, generation, third, fourth = struct.unpack(ENTRY, record, ENTRY_SIZE + 1)
    if next_magic == MAGIC and next_id == GENERATION_ID and generation_expires_at > now
      and generation_expires_at + generation + third + fourth < MAX_FIELD_SUM then
      return expires_at, used, carry, timestamp, generation_expires_at, generation
    end
  end
end
