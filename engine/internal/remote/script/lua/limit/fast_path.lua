-- The request loop of take.lua and reservation.lua. It returns from the script.
--
-- Its fast path creates no tables. It serves a request of one rule that has a single count, on a
-- record that has at most that rule's entry and then a generation entry. The entry file defines:
--   OPERATION            'take' or 'reserve'. A request with a call count of 0 is a settlement instead.
--   ARGUMENT_SIZE        the bytes per key and rule that follow a request's rules
--   create_general_path  returns decode_rules, and handle_request(rules, argument_offset, call_count),
--                        which returns a request's reply. It is called only if a request needs them.
--
-- After it changes only the first of two entries, it sets the record in values to nil, and a later
-- request reads it again. Few do, so that costs less than concatenating each new record.

local pack, unpack_struct, requests = struct.pack, struct.unpack, ARGV[1]
local replies, reply_count, offset = { pack('<d', now), false, false }, 1, 1
local decode, handle
-- The records on which a request had the wrong window. Their later requests are rejected too, so
-- that the client sends them all again in order.
local rejected_records
while offset < #requests do
  local rule_count, call_count, key_count, algorithm, period, limit, refill, cost, first_index, _, window_start, window_end =
    unpack_struct(HEADER_AND_RULE, requests, offset)
  local id, rules_offset, rules = period / MICROSECONDS_PER_ID + algorithm, offset + HEADER_SIZE, nil
  local is_simple = rule_count == 1 and (algorithm <= INDIVIDUAL or algorithm >= BUCKET) and not rejected_records
  local operation, argument_size = OPERATION, ARGUMENT_SIZE
  if call_count == 0 then operation, argument_size = 'settle', CHARGE_SIZE end
  offset = rules_offset + rule_count * RULE_SIZE

  for index = first_index, first_index + key_count - 1 do
    -- used is nil if the request needs the general path.
    local record, expires_at, used, carry, timestamp = values[index], 0, nil, 0, 0
    local generation_expires_at, generation = 0, nil
    if record == nil then record = call('GET', KEYS[index]) end
    if is_simple and record then
      expires_at, used, carry, timestamp, generation_expires_at, generation = read_simple_record(record, id)
    elseif is_simple and operation ~= 'settle' then
      if algorithm ~= CALENDAR then
        expires_at, used = now + period - (algorithm == FIXED and now % period or 0), 0
      elseif window_start <= now and now < window_end then
        expires_at, used = window_end, 0
      end
    end
    if used and algorithm == BUCKET and now > timestamp then
      if used > 0 then used, carry = refill_bucket(used, carry, now - timestamp, refill, period) end
      timestamp = now
    end

    local amount = call_count * cost
    if used and operation == 'settle' then
      local actual_cost, charge_generation, charged_at, charge_expires_at = unpack_struct(CHARGE, requests, offset)
      amount = actual_cost - cost
      if amount < 0 and algorithm == BUCKET then
        amount = -math.min(-amount, get_unrefilled_cost(cost, now - charged_at, refill, period))
        if generation ~= charge_generation or used + amount <= 0 then used = nil end
      elseif amount < 0 and (generation ~= charge_generation or expires_at ~= charge_expires_at or used + amount < 0) then
        used = nil
      end
    end

    if used and used + amount <= limit then
      used = used + amount
      if algorithm == BUCKET and amount ~= 0 then expires_at = timestamp + get_time_to_full(used, carry, refill, period) end
      local key, entry = KEYS[index], pack(ENTRY, MAGIC, id, expires_at, used, carry, timestamp)
      local extends_generation = operation == 'reserve' and generation_expires_at < expires_at
      if record and algorithm ~= BUCKET and not extends_generation then
        call('SETRANGE', key, '0', entry) -- half the cost of SET, and the expiry is unchanged
        values[index] = not generation and entry or nil
      else
        if extends_generation then
          generation_expires_at, generation = expires_at, generation or unpack_struct('<d', requests, offset)
        end
        record = generation and entry .. pack(ENTRY, MAGIC, GENERATION_ID, generation_expires_at, generation, 0, 0) or entry
        call('SET', key, record, 'PXAT', format_pxat(generation_expires_at > expires_at and generation_expires_at or expires_at))
        values[index] = record
      end
      if operation == 'settle' then
        replies[reply_count + 1], reply_count = '\0\0', reply_count + 1
      else
        replies[reply_count + 1], replies[reply_count + 2] = call_count == 1 and '\1\0' or pack('<H', call_count), entry
        reply_count = reply_count + 2
        if operation == 'reserve' then replies[reply_count + 1], reply_count = pack('<d', generation), reply_count + 1 end
      end
    else
      local reply = WRONG_WINDOW_STATUS
      if not (rejected_records and rejected_records[index]) then
        if not decode then decode, handle = create_general_path() end
        rules = rules or decode(rules_offset, rule_count)
        rules[1].record_index, values[index] = index, record
        for i = 2, rule_count do
          local other_index = rules[i].record_index
          if values[other_index] == nil then values[other_index] = call('GET', KEYS[other_index]) end
        end
        local ok, result = pcall(handle, rules, offset, call_count)
        reply = ok and result or require_corrupt(result) and CORRUPT_STATUS
      end
      if reply == WRONG_WINDOW_STATUS then
        rejected_records, is_simple = rejected_records or {}, false
        rejected_records[index] = true
      end
      replies[reply_count + 1], reply_count = reply, reply_count + 1
    end
    offset = offset + rule_count * argument_size
  end
end
return reply_count == 3 and replies[1] .. replies[2] .. replies[3] or table.concat(replies, '', 1, reply_count)
