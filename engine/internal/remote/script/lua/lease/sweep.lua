-- include: lease/actions

local SWEEP_PAGE_SIZE = 100

-- Scans one page of a hash, and deletes its expired fields. Returns the time and cursor of the next
-- page. That time is now while many fields are expired, which bounds their share of the hash.
local function sweep_hash(hash, cursor)
  local function delete_if_expired(field, value)
    local kind = string.sub(field, 1, 1)
    if kind == 'k' then
      local is_held = #value >= 34 and string.byte(value, 2) == 0 and struct.unpack('<d', value, #value - 15) > now
      return not is_held and apply_action('get', hash, string.sub(field, 2), NULL_TOKEN, 0, 0, 1) == 0
    elseif string.byte(value) ~= 1 then
      return false
    elseif kind == 'l' and #field > 17 then
      local token, record = string.sub(field, 2, 17), load_record(hash, string.sub(field, 18))
      local waiter = record.head and find_waiter(hash, record.id, record.head, token)
      if find_holder(record, token) or waiter and struct.unpack('<d', waiter, EXPIRY_OFFSET) > now then return false end
    elseif kind == 'w' and #value == 1 + WAITER_SIZE and struct.unpack('<d', value, 1 + EXPIRY_OFFSET) <= now then
      apply_action('release', hash, string.sub(field, 18), string.sub(field, 2, 17))
    elseif not (kind == 'x' and #value == REVOCATION_SIZE and struct.unpack('<d', value, 2) <= now) then
      return false
    end
    call('HDEL', hash, field)
    return true
  end

  if not (cursor >= 0 and cursor < 2 ^ 53) then cursor = 0 end -- a corrupt cursor would fail every acquire
  local page = call('HSCAN', hash, string.format('%d', cursor), 'COUNT', SWEEP_PAGE_SIZE)
  local fields, deleted_count = page[2], 0
  for i = 1, #fields, 2 do
    local ok, result = pcall(delete_if_expired, fields[i], fields[i + 1])
    if not ok then require_corrupt(result) elseif result then deleted_count = deleted_count + 1 end
  end
  cursor = page[1] + 0
  return now + (cursor == 0 and 1000000 or deleted_count * 8 < #fields and 100000 or 0), cursor
end

