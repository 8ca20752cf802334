-- The fast path for uncontended keys: a group's calls share one read, one write and one fence. It
-- returns from the script, or sets pending_calls.

-- include: common/time
-- include: lease/format
-- include: lease/arguments

if not pending_calls then
  -- The prefix of a call that has been handled is set to false.
  local fields, prefixes, writes, offset, call_count = {}, {}, {}, 1, 0
  for group = 1, #KEYS do
    local hash, handled_count, fence = KEYS[group], 0, 0
    local count, ttl, permits, interval, entry_ttl, label
    count, ttl, permits, interval, entry_ttl, label, offset = decode(GROUP, requests, offset)
    for i = 1, count do fields[i], prefixes[i], offset = decode(CALL, requests, offset) end

    if action == 'acquire' and label == '' then
      -- The key is free.
      local values = redis.pcall('HMGET', hash, '', unpack(fields, 1, count))
      local header = values[1]
      if header and #header == HEADER_SIZE then
        local version, last_fence, sweep_at, cursor, revoked_until = decode(HEADER, header)
        if version == 1 and revoked_until <= now and sweep_at > now then
          fence = last_fence < now and now or last_fence + 1
          local suffix = pack('<dd', now + ttl, fence)
          for i = 1, count do
            if not values[i + 1] then
              writes[2 * handled_count + 1], writes[2 * handled_count + 2] = fields[i], prefixes[i] .. suffix
              prefixes[i], handled_count = false, handled_count + 1
            end
          end
          if handled_count > 0 then
            call('HSET', hash, '', pack(HEADER, 1, fence, sweep_at, cursor, revoked_until),
              unpack(writes, 1, 2 * handled_count))
          end
        end
      end
    elseif action == 'release' and entry_ttl == 0 and label == '' then
      -- The caller is the only holder, and there are no waiters.
      local records = redis.pcall('HMGET', hash, unpack(fields, 1, count))
      for i = 1, count do
        local record = records[i]
        if record and #record == 2 + HOLDER_SIZE then
          local holder, expires_at, holder_fence = decode('<c18dd', record)
          if holder == prefixes[i] and expires_at > now and holder_fence > 0 then
            writes[handled_count + 1], prefixes[i], handled_count = fields[i], false, handled_count + 1
          end
        end
      end
      if handled_count > 0 then call('HDEL', hash, unpack(writes, 1, handled_count)) end
    elseif action == 'get' then
      -- The key is free.
      local records = redis.pcall('HMGET', hash, unpack(fields, 1, count))
      for i = 1, count do
        if records[i] == false then prefixes[i], handled_count = false, handled_count + 1 end
      end
    end

    if handled_count < count then
      pending_calls = pending_calls or {}
      for i = 1, count do
        if prefixes[i] then
          pending_calls[#pending_calls + 1] =
            { call_count + i, hash, fields[i], prefixes[i], ttl, permits, interval, entry_ttl, label }
        end
      end
    end
    fences, call_count = fences .. pack('<d', fence), call_count + count
  end
  if not pending_calls then return fences end
end
