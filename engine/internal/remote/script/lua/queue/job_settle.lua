-- JobSettle: applies the outcomes of attempts, and trims finished jobs.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: 1 if a job has a result to store; the completed jobs, completed bytes and dead jobs to
-- keep; the number of leases; and their IDs. Then a ROW for each range of leases that have the same
-- token and outcome: its length, 1 if its first ID occurs earlier in the request, the token, the
-- outcome, the delay, the error, the ARGV index of the result or 0, and the nonce (field, word index, mask).
-- Reply: a character per lease: 'y' if it is or was held, otherwise 'n'.
-- include: queue/variants
-- include: queue/dispatch
-- include: queue/dedup
-- include: queue/lookup
-- include: queue/byte_window

local ROW = '<HBc16BdHc0HHc0BI4'
-- The values of bollard.JobOutcome.
local SUCCEEDED, FAILED, SNOOZED, RELEASED = 1, 2, 4, 5

-- Applies an outcome to a running job, and returns the job's new state.
local function apply_outcome(queue, job, outcome, delay, error_message, result)
  local state = COMPLETED
  if result ~= '' then set_result(queue, job, result) end -- extended
  if outcome == SNOOZED or outcome == RELEASED then
    state, job.attempt = outcome == SNOOZED and DELAYED or READY, job.attempt - 1
  elseif outcome ~= SUCCEEDED then
    state, job.last_error = outcome == FAILED and job.attempt < job.max_attempts and DELAYED or DEAD, error_message
  end
  transition_job(queue, job, state, state == DELAYED and now + delay or now)
  if state == COMPLETED and queue.byte_window then add_to_byte_window(queue, job, #result) end
  return state
end

-- Returns the job with ID ids[first], or nil. The result may also cover the following IDs up to
-- index last: as a run if they have the same record, or as a bundle if they are all of its jobs.
local function load_leased_jobs(queue, ids, records, first, last)
  local job = decode_job(ids[first], records[first])
  if job and has_extension(job) then return job end -- extended
  if job and not is_bundle(job) then
    local run_last = first
    if can_batch_jobs(queue) then
      while run_last < last and records[run_last + 1] == job.record do run_last = run_last + 1 end
    end
    job.ids = { unpack(ids, first, run_last) }
    return job
  end
  local bundle_last = job and first + #job.id_suffixes - 1
  if queue.bundle_watch_count > 0 then last = 0 end -- extended
  if job and bundle_last <= last and not string.find(job.id, '%', 1, true) then -- % would escape in gsub
    local expected_ids = string.gsub(job.id_suffixes, '.', sub(job.id, 1, -2) .. '%0 ')
    if table.concat(ids, ' ', first, bundle_last) .. ' ' == expected_ids then return job end
  end
  job = find_unpacked_job(queue, ids[first])
  return job and not is_bundle(job) and job or nil -- a bundle that stays packed is ready, and has no lease
end

return for_each_queue(function(queue, request)
  local has_results, max_completed_count, max_completed_bytes, max_dead_count, lease_count, position = unpack_binary('<BdddH', request)
  if not load_queue(queue) or lease_count == 0 then return string.rep('n', lease_count) end
  load_byte_window(queue, max_completed_bytes, has_results == 1 and -1 or max_completed_count) -- no count bounds results
  local ids
  ids, position = unpack_array('Hc0', lease_count, request, position)
  local records, replies, blocks, new_states, i = call('HMGET', queue.records_key, unpack(ids)), {}, {}, {}, 1
  while i <= lease_count do
    local length, is_duplicate, token, outcome, delay, error_message, result_index, field, word_index, mask, next_position =
      unpack_binary(ROW, request, position)
    local result = result_index > 0 and ARGV[result_index] or ''
    if is_duplicate == 1 then
      flush_writes(queue)
      records = call('HMGET', queue.records_key, unpack(ids))
    end
    local last, block = i + length - 1, mask > 0 and load_nonce_block(queue, blocks, field)
    while i <= last do
      local is_replay = block and has_nonce(block, word_index, mask)
      local job = not is_replay and load_leased_jobs(queue, ids, records, i, outcome == SUCCEEDED and not block and result == '' and last or i - 1)
      local is_held, job_count = job and is_leased_to(job, token), job and count_jobs(job) or 1
      if is_held then
        new_states[apply_outcome(queue, job, outcome, delay, error_message, result)] = true
        if block then record_nonces(block, word_index, mask) end
      end
      replies[#replies + 1], i = string.rep((is_held or is_replay) and 'y' or 'n', job_count), i + job_count
    end
    position = next_position
  end
  if next(new_states) then
    flush_writes(queue)
    save_nonce_blocks(queue, blocks)
    if new_states[COMPLETED] then trim_completed_jobs(queue, max_completed_count) end
    if new_states[DEAD] then trim_to_count(queue, DEAD, max_dead_count) end
  end
  return table.concat(replies)
end)
