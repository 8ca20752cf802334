-- include: common/time
-- include: lease/arguments
-- include: lease/record

local HELD, BUSY, HELD_SHARED = 1, 2, 4

-- Applies one call to the record of id. An acquire grants with new_fence. Returns the reply's flags,
-- the caller's fence, and its lease's remaining time or else the time until a holder expires.
local function apply_action(action_name, hash, id, token, new_fence, ttl, permits, interval, waiter_ttl)
  local record = load_record(hash, id)
  reserve_permits(record)
  local expires_at, fence, index, offset = find_holder(record, token)
  fence = fence or 0

  if action_name == 'release' then
    local waiter = not index and record.head and find_waiter(hash, id, record.head, token)
    if waiter then record.head = remove_waiter(hash, id, record.head, waiter) end
    if index then remove_holder(record, index, offset) end
  elseif action_name == 'extend' and fence > 0 then
    expires_at = math.max(expires_at, now + ttl)
    remove_holder(record, index, offset)
    insert_holder(record, token, expires_at, fence)
  elseif action_name == 'acquire' and fence == 0 then
    if index or not record.head and can_admit(record, permits) then
      if index then remove_holder(record, index, offset) else record.is_shared = permits == 0 end
      expires_at, fence = now + ttl, new_fence
      insert_holder(record, token, expires_at, fence)
      if record.holder_count > MAX_INLINE_HOLDERS and #record.expiries == 1 then split_bucket(record) end
    elseif interval > 0 then
      local poll_at = record.holder_count == 0 and now or math.min(now + interval, unpack(record.expiries))
      local attributes = pack('<ddHc8', now + waiter_ttl, poll_at, permits, string.sub(requests, -8))
      record.head = refresh_waiter(hash, id, record.head, token, attributes)
      record.has_shared_waiters = record.has_shared_waiters or permits == 0
    end
  end

  -- An extension is written even if it changes nothing, so that WAIT has a write to wait for.
  local next_expiry = save_record(record, action_name == 'extend')
  if action_name == 'release' then return fence > 0 and HELD or 0, 0, 0 end
  local flags = (record.head or not can_admit(record, permits)) and BUSY or 0
  if fence > 0 then return flags + HELD + (record.is_shared and HELD_SHARED or 0), fence, expires_at - now end
  return flags, 0, flags > 0 and next_expiry - now or 0
end
