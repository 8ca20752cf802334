-- take.lua for a batch of one request with one fixed window or bucket, which is what a single caller
-- sends. It serves a simple or absent record that has the capacity before the tables and closures of
-- take.lua are created. Any other case continues there.
--
-- KEYS, ARGV and the reply are as for take.lua.

-- include: limit/simple_record

-- The header, and the rule's fields up to its cost.
local _, single_count, _, single_algorithm, single_period, single_limit, single_refill, single_cost = struct.unpack('<HHHBdddd', ARGV[1])
local single_id, single_record = single_period / MICROSECONDS_PER_ID + single_algorithm, redis.pcall('GET', KEYS[1])

if single_algorithm ~= BUCKET then
  local expires_at, used = now + single_period - (single_algorithm == FIXED and now % single_period or 0), 0
  if single_record then expires_at, used = read_simple_record(single_record, single_id) end
  used = used and used + single_count * single_cost
  if used and used <= single_limit then
    if single_record then
      call('SETRANGE', KEYS[1], '18', struct.pack('<d', used)) -- the offset of used
    else
      call('SET', KEYS[1], struct.pack(ENTRY, MAGIC, single_id, expires_at, used, 0, 0), 'PXAT', format_pxat(expires_at))
    end
    return struct.pack('<dHHddddd', now, single_count, MAGIC, single_id, expires_at, used, 0, 0)
  end
end

-- include: limit/bucket

if single_algorithm == BUCKET then
  local used, carry, timestamp, generation = 0, 0, now, nil
  if single_record then _, used, carry, timestamp, _, generation = read_simple_record(single_record, single_id) end
  if used and now > timestamp then
    used, carry = refill_bucket(used, carry, now - timestamp, single_refill, single_period)
    timestamp = now
  end
  used = used and not generation and used + single_count * single_cost
  if used and used <= single_limit then
    local expires_at = timestamp + get_time_to_full(used, carry, single_refill, single_period)
    local entry = struct.pack(ENTRY, MAGIC, single_id, expires_at, used, carry, timestamp)
    call('SET', KEYS[1], entry, 'PXAT', format_pxat(expires_at))
    return struct.pack('<dH', now, single_count) .. entry
  end
end

-- include: limit/take
