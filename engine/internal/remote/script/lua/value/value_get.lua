-- Reads values, restarts idle timeouts, and deletes the values that are no longer live.
--
-- KEYS     the distinct keys of the values, their indexes and their tags
-- ARGV[1]  a row for each item, as batch.lua describes
-- Reply    a status and a detail for each item. For a hit, the status is STATUS_YES plus the
--          value's expiry, and the detail is its header and data.

-- include: value/read
-- include: value/remove

-- Restarts the idle timeout of value, replacing it first if the item has one. Returns the expiry.
local function touch_value(item, value)
  local key, idle = item.key, value.idle
  if item.idle > 0 then
    idle = item.idle
    local packed = struct.pack('<d', idle)
    if value.is_list then
      call('LSET', key, '0', string.sub(value.bytes, 1, IDLE_OFFSET) .. packed .. string.sub(value.bytes, IDLE_OFFSET + 9))
    else
      call('SETRANGE', key, IDLE_OFFSET, packed)
    end
  end
  local expires_at = get_expiry(value.deadline, idle)
  call('PEXPIREAT', key, format_expiry(expires_at))
  deleted_keys[key] = expires_at <= now_ms + 1
  return expires_at
end

return run_batch(function(item) return read_item(item, remove_value, touch_value) end)
