-- The fast path of job_add.lua, for new jobs that are ready at once and have the same options and
-- nonce block. It stores the same bytes as transition_job, without the queue table and its functions,
-- whose creation would be most of the script's cost. It decides nothing: whenever a request needs
-- a check, an error or any other write, it returns nil before its first write.
-- include: queue/add_request
-- include: queue/idle_workers

-- Returns the reply for the call's only queue, or nil if the general path has to handle it.
local function try_add_ready_jobs(request)
  local has_extensions, entry_count, body_offset, max_body_size, has_colliding_id, field_count, position = unpack_binary(HEADER, request)
  if has_extensions == 1 or field_count ~= 1 or has_colliding_id == 1 then return nil end
  local nonce_field, ids_position = unpack_binary('<Hc0', request, position)
  local ids, row_position = unpack_array('Hc0', entry_count, request, ids_position)
  local id_suffixes, row_entry_count, _, word_index, mask, options, next_position = unpack_binary(ROW, request, row_position)
  local priority, max_attempts, delay, not_before, unique_for, schedule = unpack_binary(OPTIONS, options)
  if delay > 0 or not_before > now or unique_for > 0 or schedule ~= '' then return nil end

  -- Each of the nine keys is read once, which also checks that it has its type. try returns a
  -- table with the field err for any other type.
  local try, records_key, bodies_key, dedup_key, index_key = redis.pcall, KEYS[1], KEYS[2], KEYS[3], KEYS[4]
  local stored = try('HGET', records_key, '')
  if type(stored) ~= 'string' or #stored ~= SUMMARY_SIZE or byte(stored) ~= 1 then return nil end
  local has_idle_worker, _, has_large_bodies, has_bundles, had_colliding_id, has_delayed_jobs = byte(stored, 2, 7)
  if max_body_size > MAX_SMALL_BODY_BYTES and has_large_bodies ~= 1 then return nil end

  local dedup = try('HMGET', dedup_key, nonce_field, 'holds')
  local block = dedup[1]
  if not block or dedup[2] or #block < 8 or unpack_binary('>I7', block) < now + NONCE_TTL then return nil end
  local ok, _, words = pcall(cmsgpack.unpack_one, block, 7)
  if not ok or type(words) ~= 'table' then return nil end

  -- Check and record each row's nonces. bundle_suffixes has the ID suffixes by entry index.
  local job_count, entry_index, bundle_suffixes = 0, 1, {}
  while true do
    local word = words[word_index] or 0
    if type(word) ~= 'number' or bit.band(word, mask) ~= 0 then return nil end
    if row_entry_count < #id_suffixes then
      if has_bundles ~= 1 or had_colliding_id == 1 then return nil end
      bundle_suffixes[entry_index] = id_suffixes
    end
    words[word_index], job_count, entry_index = bit.bor(word, mask), job_count + #id_suffixes, entry_index + row_entry_count
    if entry_index > entry_count then break end
    id_suffixes, row_entry_count, _, word_index, mask, options, next_position = unpack_binary(ROW, request, next_position)
    if options ~= '' then return nil end
  end

  local existing = try('HMGET', bodies_key, '', unpack(ids))
  if not existing[1] then return nil end
  for i = 1, entry_count do
    if existing[i + 1] or existing[ids[i]] then return nil end
    if i < entry_count then existing[ids[i]] = true end -- an ID may occur twice in the request
  end

  local sequence
  for list_priority = 1, MAX_PRIORITY do
    local length = try('LLEN', KEYS[4 + list_priority])
    if type(length) ~= 'number' or length == 0 then return nil end
    if list_priority == priority then sequence = length - 1 end
  end
  local index_size, idle_entries = try('ZCARD', index_key), try('HGET', KEYS[9], 'i' .. ARGV[1])
  if type(index_size) ~= 'number' or index_size == 0 or type(idle_entries) == 'table' then return nil end
  if has_delayed_jobs == 1 then -- a due job has to be promoted first
    if call('ZLEXCOUNT', index_key, pack('>c1BI7', '(', priority, 0), pack('>c1BI7', '(', priority, now + 1)) > 0 then return nil end
  end

  -- The positions in the summary of this priority's list offset and ready count.
  local offset_position, count_position = 16 + 8 * priority, 48 + 8 * priority
  local list_offset, ready_count = unpack_binary('<d', stored, offset_position), unpack_binary('<d', stored, count_position)
  if list_offset % 1 ~= 0 or ready_count % 1 ~= 0 then return nil end
  local summary = sub(stored, 1, count_position - 1) .. pack('<d', ready_count + job_count) .. sub(stored, count_position + 8)
  if has_idle_worker == 1 and not wake_workers(KEYS[9], ARGV[1], ARGV[2], idle_entries, job_count) then
    summary = pack('BBB', 1, 0, 0) .. sub(summary, 4)
  end

  local record_sets, body_sets = { '', summary }, { '', '' }
  sequence = sequence + list_offset
  for i = 1, entry_count do
    local id, body, suffixes = ids[i], ARGV[body_offset + i], bundle_suffixes[i]
    if suffixes or #body > MAX_INLINE_BODY_BYTES then
      local n, record = #record_sets, pack(RECORD, READY, now, sequence + i, priority, 0, max_attempts, now, now, 0, NO_TOKEN, 0, '')
      record_sets[n + 1], record_sets[n + 2] = id, suffixes and record .. suffixes or record
    else
      body = pack(BODY_WITH_HEADER, priority, max_attempts, now, sequence + i, body)
    end
    body_sets[2 * i - 1], body_sets[2 * i] = id, body
  end
  call('HSET', bodies_key, unpack(body_sets))
  call('RPUSH', KEYS[4 + priority], unpack(ids))
  call('HSET', records_key, unpack(record_sets))
  call('HSET', dedup_key, nonce_field, sub(block, 1, 7) .. cmsgpack.pack(words))
  return string.rep('y', job_count)
end
