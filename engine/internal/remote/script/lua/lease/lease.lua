-- Runs one lease operation for a batch of calls. They come in groups: calls on distinct keys of one
-- hash, with equal settings. The fast paths come first, so that the general path's closures are
-- created only if a call needs them.
--
-- KEYS     for each group, its hash
-- ARGV[1]  acquire, extend, release or get
-- ARGV[2]  for each group, a GROUP: the call count; the TTL; the permits, or 0 for readers; the
--          heartbeat interval; the TTL of a waiter or a revocation, or 0; the label. Then for each
--          of its calls a CALL: the record's field, and the record's prefix if the caller is its
--          only holder. Last, the subscriber ID.
-- Reply    for each group, the fence of its fast-path grants as a double. Then for each other call,
--          its number from 1 as an H, and the result of handle_call, with flags of 0xFFFF if its
--          record is corrupt.

-- include: common/time
-- include: lease/single_request
-- include: lease/fast_path
-- include: common/errors
-- include: lease/actions
-- include: lease/sweep

-- Returns a field of a fixed size, or false.
local function get_field(hash, field, size)
  local value = call('HGET', hash, field)
  if value and (#value ~= size or string.byte(value) ~= 1) then
    raise_corrupt(nil, 'a header or revocation has an unexpected size or version')
  end
  return value
end

-- Handles one call, and returns the results of apply_action as Hdd.
local function handle_call(hash, field, prefix, ttl, permits, interval, entry_ttl, label)
  local id, token = string.sub(field, 2), string.sub(prefix, 3)
  if action == 'release' and label ~= '' then call('HDEL', hash, 'l' .. token .. id) end
  if action ~= 'acquire' and entry_ttl == 0 then
    return pack('<Hdd', apply_action(action, hash, id, token, 0, ttl, permits))
  end

  local header, _, last_fence, sweep_at, cursor, revoked_until = get_field(hash, '', HEADER_SIZE), 1, 0, 0, 0, 0
  if header then _, last_fence, sweep_at, cursor, revoked_until = decode(HEADER, header) end
  local revocation = action == 'acquire' and revoked_until > now and get_field(hash, 'x' .. token, REVOCATION_SIZE)
  local effective_action = revocation and decode('<d', revocation, 2) > now and 'get' or action
  local new_fence = math.max(last_fence + 1, now)
  local flags, fence, remaining =
    apply_action(effective_action, hash, id, token, new_fence, ttl, permits, interval, entry_ttl)

  if fence == new_fence then last_fence = fence end
  if effective_action == 'acquire' and label ~= '' and (fence > 0 or interval > 0) then
    call('HSET', hash, 'l' .. token .. id, '\1' .. label)
  end
  if action ~= 'acquire' then
    revoked_until = math.max(revoked_until, now + entry_ttl)
    call('HSET', hash, 'x' .. token, pack(REVOCATION, 1, now + entry_ttl))
  elseif sweep_at <= now then
    sweep_at, cursor = sweep_hash(hash, cursor)
  end
  local new_header = pack(HEADER, 1, last_fence, sweep_at, cursor, revoked_until)
  if new_header ~= header then call('HSET', hash, '', new_header) end
  return pack('<Hdd', flags, fence, remaining)
end

for i, args in ipairs(pending_calls) do
  local ok, result = pcall(handle_call, unpack(args, 2))
  if not ok then require_corrupt(result) end
  pending_calls[i] = pack('<H', args[1]) .. (ok and result or pack('<Hdd', 0xFFFF, 0, 0))
end
return fences .. table.concat(pending_calls)
