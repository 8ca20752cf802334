-- Every state change goes through transition_job, and every removal through delete_job. Both take
-- a single job, a run or a bundle (see job.lua). Neither updates the table's state or sort key:
-- to change a job twice, flush and load it again.
-- include: queue/bundles
-- include: queue/extension

-- Reports whether jobs may be combined into runs and new bundles. Anything that has to see each
-- job's transition separately makes this false.
local function can_batch_jobs(queue)
  if queue.bundle_watch_count > 0 then return false end -- extended
  return not queue.byte_window
end

-- Takes a job out of the counts and the index of its current state. A ready job's list entry is
-- left to the caller, because a claim trims a whole page of entries at once.
local function detach_job(queue, job)
  if is_ready(job) then
    queue.ready_counts[job.priority] = math.max(queue.ready_counts[job.priority] - count_jobs(job), 0)
  elseif job.state == DELAYED or job.state == BLOCKED then
    remove_member(queue, job.sort_key .. job.id)
  elseif job.whole_chunk or is_bundle(job) then
    remove_chunk(queue, job.whole_chunk or encode_chunk(job.sort_key, #job.id_suffixes, job.id))
  else
    queue.chunk_removals = queue.chunk_removals or {}
    append_to_buffer(queue.chunk_removals, job.sort_key, job.ids and { unpack(job.ids) } or { job.id })
  end
end

-- Adds a job or a bundle to its ready list, and returns its record. A small new job gets an inline
-- header instead. This runs once per enqueued job, so it avoids function calls.
local function add_to_ready_list(queue, job, at_front)
  local priority, id, body, suffix_count = job.priority, job.id, job.body, #job.id_suffixes
  local sequence
  local ready_counts = queue.ready_counts
  ready_counts[priority] = ready_counts[priority] + (suffix_count == 0 and 1 or suffix_count)
  if at_front then
    -- The job overwrites the sentinel, and a new sentinel goes before it. The list grows by as
    -- much as its offset falls, so the sequences of buffered pushes stay valid.
    call('LSET', queue.list_keys[priority], '0', id)
    call('LPUSH', queue.list_keys[priority], '')
    sequence = queue.list_offsets[priority]
    queue.list_offsets[priority] = sequence - 1
  else
    local ids = queue.list_pushes and queue.list_pushes[priority]
    if not ids then
      ids = { last_stored_sequence = queue.list_offsets[priority] + call('LLEN', queue.list_keys[priority]) - 1 }
      queue.list_pushes = queue.list_pushes or {}
      queue.list_pushes[priority] = ids
    end
    local n = #ids + 1
    ids[n], sequence = id, ids.last_stored_sequence + n
  end
  if body and has_extension(job) then body = false end -- extended
  if body and suffix_count == 0 and #body <= MAX_INLINE_BODY_BYTES then
    local body_sets = queue.body_sets
    local n = #body_sets
    body_sets[n + 1], body_sets[n + 2] = id, pack(BODY_WITH_HEADER, priority, job.max_attempts, now, sequence, body)
    return nil
  end
  local record = pack(SORT_KEY, READY, job.ready_at, sequence) .. encode_metadata(job) .. job.id_suffixes
  set_record(queue, id, record)
  return record
end

-- Puts a job, run or bundle last among the jobs of a state and timestamp, and returns its last
-- record. The jobs of a run share one record string per chunk, because creating strings is most
-- of a script's cost.
local function add_to_chunks(queue, job, state, timestamp)
  local chunks, ids, metadata = queue.new_chunks or {}, job.ids or { job.id }, encode_metadata(job) .. job.id_suffixes
  local chunk, record_sets, i, record = chunks[#chunks], queue.record_sets, 1, nil
  queue.new_chunks = chunks
  while ids[i] do
    if not chunk or chunk.free_bytes < 0 or chunk.job_count == CHUNK_CAPACITY or chunk.state ~= state or
      chunk.timestamp ~= timestamp or is_bundle(job) then
      chunk = {
        state = state, timestamp = timestamp, sort_key = pack(SORT_KEY, state, timestamp, queue.next_sequence),
        job_count = 0, ids = {}, free_bytes = MAX_CHUNK_BYTES,
      }
      chunks[#chunks + 1], queue.next_sequence = chunk, queue.next_sequence + CHUNK_CAPACITY
    end
    record = chunk.sort_key .. metadata
    local chunk_ids, job_count, free_bytes, n = chunk.ids, chunk.job_count, chunk.free_bytes, #record_sets
    repeat
      local id = ids[i]
      i, job_count, free_bytes, n = i + 1, job_count + 1, free_bytes - #id, n + 2
      chunk_ids[job_count], record_sets[n - 1], record_sets[n] = id, id, record
    until not ids[i] or job_count == CHUNK_CAPACITY or free_bytes < 0
    chunk.job_count, chunk.free_bytes = job_count, free_bytes
  end
  if is_bundle(job) then chunk.ids, chunk.job_count, chunk.free_bytes = job.id, #job.id_suffixes, -1 end
  return record
end

-- Makes a single job a member of the index, and returns its record.
local function add_to_index(queue, job, sort_key)
  local record = sort_key .. encode_metadata(job)
  set_record(queue, job.id, record)
  add_member(queue, sort_key .. job.id)
  return record
end

-- Puts a finished job in a chunk of its own, which can keep its position when job.retain elapses.
local function add_to_retained_chunk(queue, job, state, timestamp)
  local record = add_to_chunks(queue, job, RETAINED + state, timestamp)
  local chunk = queue.new_chunks[#queue.new_chunks]
  chunk.free_bytes = -1
  add_member(queue, get_retention_member(timestamp + job.retain, chunk.sort_key))
  return record
end

-- Moves a job to state, stores its metadata, and stores job.body if it is set. Returns the new
-- record, or nil if the job has only an inline header. By state:
--   READY            the job goes first in its priority if it was running, and otherwise last
--   DELAYED          timestamp is when it is due
--   RUNNING          timestamp is when its lease expires
--   COMPLETED, DEAD  timestamp is when it finished
--   BLOCKED          the job keeps its ready_at
-- A new or dead job becomes BLOCKED instead if its key has an unfinished job.
-- A run can only become RUNNING or finished, and a bundle cannot become DELAYED.
local function transition_job(queue, job, state, timestamp)
  local was_running, needs_worker = false, false
  local record
  state = begin_transition(queue, job, state, timestamp) -- extended
  if job.state then
    was_running = is_running(job)
    detach_job(queue, job)
  end
  if state == RUNNING then
    record = add_to_chunks(queue, job, state, timestamp)
  elseif state == BLOCKED then -- extended
    record = add_to_index(queue, job, pack(SORT_KEY, BLOCKED, 0, job.key and job.key_sequence or allocate_sequence(queue))) -- extended
  elseif job.group and (state == READY or state == DELAYED) then -- extended
    record = add_to_index(queue, job, add_to_subqueue(queue, job, state, timestamp)) -- extended
  elseif state == READY then
    record = add_to_ready_list(queue, job, was_running)
    -- An idle worker already has a timer for a delayed job, so promoting one needs no notification.
    needs_worker = job.state ~= DELAYED
  elseif state == DELAYED then
    job.ready_at, queue.has_delayed_jobs, needs_worker = timestamp, true, true
    record = add_to_index(queue, job, pack(SORT_KEY, job.priority, timestamp, allocate_sequence(queue)))
  elseif job.retain > 0 and timestamp + job.retain > now then -- extended
    record = add_to_retained_chunk(queue, job, state, timestamp) -- extended
  else
    record = add_to_chunks(queue, job, state, timestamp)
  end
  if record and job.body then set_body(queue, job.id, job.body) end
  if needs_worker and queue.has_idle_worker or queue.at_max_running and was_running and state ~= RUNNING then
    queue.wake_count = queue.wake_count + count_jobs(job)
  end
  local next_job = end_transition(queue, job, state) -- extended
  if next_job then transition_job(queue, next_job, get_unblocked_state(queue, next_job)) end -- extended
  return record
end

-- Deletes a job, a run or a bundle. With count, it deletes only that many jobs of a bundle, which
-- follow its first offset jobs.
local function delete_job(queue, job, offset, count)
  local list_key, list_index = queue.list_keys[job.priority], nil
  if is_ready(job) then
    list_index = string.format('%d', select(3, unpack_binary(SORT_KEY, job.sort_key)) - queue.list_offsets[job.priority])
    if call('LINDEX', list_key, list_index) ~= job.id then raise_corrupt(list_key, 'lacks the job at index ' .. list_index) end
  end
  local remaining_id, remaining_count = '', 0
  if count and count < #job.id_suffixes then
    local body = call('HGET', queue.bodies_key, job.id)
    if body and skip_bundled_bodies(body, 1, offset + count) then
      remaining_id, remaining_count = select(2, remove_from_bundle(queue, job, body, offset, count))
    elseif not is_finished(job) then -- a completed bundle that cannot be split is deleted whole
      raise_corrupt_job(queue)
    end
  end
  detach_job(queue, job)
  append_to_buffer(queue, 'job_deletes', job.ids or { job.id })
  if list_index then
    -- An entry without jobs becomes '', because removing it would shift the sequences after it.
    call('LSET', list_key, list_index, remaining_id)
    queue.ready_counts[job.priority] = queue.ready_counts[job.priority] + remaining_count
  elseif remaining_count > 0 then
    add_chunk(queue, job.sort_key, remaining_count, remaining_id)
  end
  if is_running(job) then
    publish(queue.channel, 'revoked')
    if queue.at_max_running then queue.wake_count = queue.wake_count + 1 end
  end
  local next_job = end_transition(queue, job, nil) -- extended
  if next_job then transition_job(queue, next_job, get_unblocked_state(queue, next_job)) end -- extended
end

-- Makes a job from new_corrupt_job dead, so that it blocks no other job. Its stored body is kept.
local function quarantine_job(queue, job)
  call('HSETNX', queue.bodies_key, job.id, '')
  if queue.is_format_two then flush_writes(queue) end -- extended
  transition_job(queue, job, DEAD, now)
  -- The caller may go on to read the ready list or the subqueue of a job that this has unblocked.
  if job.group or job.key then flush_writes(queue) end -- extended
end
