-- The fast path for a batch of one call. It creates no tables, and covers both halves of a
-- hand-off, which a waiter incurs in sequence. It returns from the script, or sets pending_calls.

-- include: common/time
-- include: lease/format
-- include: lease/arguments

local NO_FENCE = '\0\0\0\0\0\0\0\0'

if #KEYS == 1 and decode('<H', requests) == 1 then
  local hash, _, ttl, permits, interval, entry_ttl, label, field, prefix = KEYS[1], decode(SINGLE_CALL, requests)
  if action == 'acquire' and label == '' then
    -- The key is free, or is reserved for the caller and has no waiters.
    local values = redis.pcall('HMGET', hash, '', field)
    local header, record = values[1], values[2]
    if record and #record == 2 + HOLDER_SIZE then
      local holder, _, holder_fence = decode('<c18dd', record)
      record = holder ~= prefix or holder_fence ~= 0
    end
    if not record and header and #header == HEADER_SIZE then
      local version, last_fence, sweep_at, cursor, revoked_until = decode(HEADER, header)
      if version == 1 and revoked_until <= now and sweep_at > now then
        local fence = last_fence < now and now or last_fence + 1
        call('HSET', hash, '', pack(HEADER, 1, fence, sweep_at, cursor, revoked_until),
          field, pack('<c18dd', prefix, now + ttl, fence))
        return pack('<d', fence)
      end
    end
  elseif action == 'release' and entry_ttl == 0 and label == '' then
    -- The caller is the only holder, and there is at most one waiter, which has not expired.
    local record = redis.pcall('HGET', hash, field)
    if record and #record == 2 + HOLDER_SIZE then
      local holder, expires_at, fence = decode('<c18dd', record)
      if holder == prefix and expires_at > now and fence > 0 then
        call('HDEL', hash, field)
        return NO_FENCE
      end
    elseif record and #record == 2 + WAITER_SIZE + HOLDER_SIZE then
      local layout, head, head_expires_at, _, _, subscriber_id, tail, _, token, expires_at, fence =
        decode('<Hc16ddHc8c16c16c16dd', record)
      if layout == 0x0101 and head == tail and head_expires_at > now
        and '\1\0' .. token == prefix and expires_at > now and fence > 0 then
        call('HSET', hash, field, pack('<Hc16dd', 1, head, head_expires_at, 0))
        notify_waiter(hash, subscriber_id, head)
        return NO_FENCE
      end
    end
  elseif action == 'get' and not redis.pcall('HGET', hash, field) then
    return NO_FENCE
  end
  fences, pending_calls = NO_FENCE, { { 1, hash, field, prefix, ttl, permits, interval, entry_ttl, label } }
end
