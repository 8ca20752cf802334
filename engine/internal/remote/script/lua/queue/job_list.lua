-- JobList: reads a page of the jobs in one state. It promotes due jobs, so that all ready jobs can
-- be read from their list, and unpacks bundles in the index. A caller can observe neither.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the state, the priority, the cursor's timestamp and sequence, and the maximum job count.
-- Reply: the time, the next cursor's timestamp and sequence, and then for each job its ID, its
-- record or nil, and its body. A job's result follows its record.
-- include: queue/dispatch
-- include: queue/promote

local MAX_TIMESTAMP = 2 ^ 55

-- Each list_* function returns up to limit entries after the cursor, as {id, timestamp, sequence},
-- and whether more may follow.

-- A cursor inside a ready bundle has the last ID suffix that was read as its timestamp.
local function list_ready_entries(queue, priority, cursor, limit)
  local list_key, offset = queue.list_keys[priority], queue.list_offsets[priority]
  local skip_count = math.max(cursor.sequence - offset - math.min(cursor.timestamp, 1), 0)
  local has_more = call('LLEN', list_key) - 1 - skip_count > limit or promote_due_jobs(queue, priority, limit + 1)
  local ids = call('LRANGE', list_key, string.format('%d', skip_count + 1), string.format('%d', skip_count + limit + 1))
  local entries = { [0] = { timestamp = 0, sequence = offset + skip_count } } -- the cursor after an empty page
  for i = 1, math.min(#ids, limit) do entries[i] = { id = ids[i], timestamp = 0, sequence = offset + skip_count + i } end
  return entries, has_more or #ids > limit
end

-- Lists the members of a state code whose timestamps are from min_timestamp to max_timestamp.
local function list_member_entries(queue, state_code, cursor, limit, min_timestamp, max_timestamp)
  local min_key = cursor.timestamp < min_timestamp and pack(SORT_KEY, state_code, min_timestamp, 0) or
    pack(SORT_KEY, state_code, cursor.timestamp, cursor.sequence + 1)
  local members, entries = get_index_range(queue, '[' .. min_key, encode_range_bound(state_code, max_timestamp + 1), limit + 1), {}
  for i = 1, math.min(#members, limit) do
    local _, timestamp, sequence = unpack_binary(SORT_KEY, members[i])
    entries[i] = { id = sub(members[i], SORT_KEY_SIZE + 1), timestamp = timestamp, sequence = sequence }
  end
  return entries, #members > limit
end

-- A job that is due counts as ready, although it is still in the index.
local function list_delayed_entries(queue, state_code, cursor, limit)
  return list_member_entries(queue, state_code, cursor, limit, now + 1, MAX_TIMESTAMP)
end

local function list_chunk_entries(queue, state, cursor, limit)
  -- The cursor may be inside a chunk, whose earlier jobs are skipped.
  local min_bound = '[' .. pack(SORT_KEY, state, cursor.timestamp, math.max(cursor.sequence - CHUNK_CAPACITY + 1, 0))
  local entries = {}
  for _, member in ipairs(get_chunk_range(queue, min_bound, encode_range_bound(state + 1, 0), limit + CHUNK_CAPACITY)) do
    local _, timestamp, sequence = unpack_binary(SORT_KEY, member)
    for i, id in ipairs(unpack_chunk(queue, member)) do
      if id ~= '' and (timestamp > cursor.timestamp or sequence + i > cursor.sequence) then
        if #entries == limit then return entries, true end
        entries[#entries + 1] = { id = id, timestamp = timestamp, sequence = sequence + i }
      end
    end
  end
  return entries, false
end

-- Lists the entries of two state codes, by timestamp and sequence.
local function list_merged_entries(queue, list_entries, state_code, other_code, cursor, limit)
  local entries, has_more = list_entries(queue, state_code, cursor, limit)
  if not queue.is_format_two then return entries, has_more end
  local others, has_more_others = list_entries(queue, other_code, cursor, limit)
  for i = 1, #others do entries[#entries + 1] = others[i] end
  table.sort(entries, function(a, b) return a.timestamp < b.timestamp or a.timestamp == b.timestamp and a.sequence < b.sequence end)
  return { unpack(entries, 1, math.min(#entries, limit)) }, has_more or has_more_others or #entries > limit
end

-- Lists a ready list, and then the due jobs of the named groups.
local function list_ready_and_grouped_entries(queue, priority, cursor, limit)
  local entries, has_more = {}, false
  if cursor.timestamp < FRONT_TIMESTAMP then entries, has_more = list_ready_entries(queue, priority, cursor, limit) end
  if has_more or not queue.is_format_two then return entries, has_more end
  local grouped, has_more_grouped = list_member_entries(queue, GROUPED + priority, cursor, limit - #entries, FRONT_TIMESTAMP, now)
  for i = 1, #grouped do entries[#entries + 1] = grouped[i] end
  return entries, has_more_grouped
end

-- Returns the IDs, the bodies and the shared record of an entry's jobs. A corrupt job gets a
-- substitute record whose last error names the corruption, so that it does not fail the page.
local function read_entry(queue, entry, state, priority)
  local record, body = call('HGET', queue.records_key, entry.id), call('HGET', queue.bodies_key, entry.id)
  local job = decode_job(entry.id, record, body)
  if not (job and is_body_valid(job, body)) or is_bundle(job) and state ~= READY then
    local sort_key = pack(SORT_KEY, state == DELAYED and priority or state, entry.timestamp, 0)
    return { entry.id }, { body or '' }, sort_key .. encode_metadata(new_corrupt_job(queue, entry.id, priority > 0 and priority))
  end
  if not is_bundle(job) then return { entry.id }, { body }, record and record .. get_result(queue, job) end
  return get_bundled_ids(job.id, job.id_suffixes), get_bundled_bodies(job.id_suffixes, body), sub(record, 1, RECORD_SIZE)
end

return for_each_queue(function(queue, request)
  local reply = { now, 0, 0 }
  if not load_queue(queue) then return reply end
  local state, priority, cursor_timestamp, cursor_sequence, limit = unpack_binary('<BBddd', request)
  local cursor = { timestamp = cursor_timestamp, sequence = cursor_sequence }
  local entries, has_more
  if state == READY then
    entries, has_more = list_ready_and_grouped_entries(queue, priority, cursor, limit)
  elseif state == DELAYED then
    entries, has_more = list_merged_entries(queue, list_delayed_entries, priority, GROUPED + priority, cursor, limit)
  elseif state == BLOCKED then
    entries, has_more = list_member_entries(queue, BLOCKED, cursor, limit, 0, 0)
  elseif state == RUNNING then
    entries, has_more = list_chunk_entries(queue, RUNNING, cursor, limit)
  else
    entries, has_more = list_merged_entries(queue, list_chunk_entries, state, RETAINED + state, cursor, limit)
  end

  local read_count, job_count, body_bytes = 0, 0, 0
  while read_count < #entries and job_count < limit and body_bytes < MAX_REPLY_BYTES do
    read_count = read_count + 1
    local entry = entries[read_count]
    if entry.id ~= '' then
      local ids, bodies, record = read_entry(queue, entry, state, priority)
      local is_cursor_entry = state == READY and entry.timestamp == 0 and entry.sequence == cursor.sequence
      local last_read_suffix = is_cursor_entry and cursor.timestamp or -1
      for i, id in ipairs(ids) do
        if byte(id, -1) > last_read_suffix then
          if job_count == limit then
            reply[2], reply[3] = byte(ids[i - 1], -1), entry.sequence
            return reply
          end
          local n = #reply
          reply[n + 1], reply[n + 2], reply[n + 3] = id, record, bodies[i]
          job_count, body_bytes = job_count + 1, body_bytes + #bodies[i] + #(record or '')
        end
      end
    end
  end
  if has_more or read_count < #entries then reply[2], reply[3] = entries[read_count].timestamp, entries[read_count].sequence end
  return reply
end)
