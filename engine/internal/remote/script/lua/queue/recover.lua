-- Recovers the jobs whose leases have expired.
-- include: queue/retention

-- Returns the IDs and the sort keys of up to a batch of them, the earliest expiry first.
local function get_expired_leases(queue)
  local ids, sort_keys = {}, {}
  for _, member in ipairs(get_chunk_range(queue, encode_range_bound(RUNNING, 0), encode_range_bound(RUNNING, now + 1), MAX_BATCH_SIZE)) do
    for _, id in ipairs(unpack_chunk(queue, member)) do
      if id ~= '' and #ids < MAX_BATCH_SIZE then ids[#ids + 1], sort_keys[#ids + 1] = id, sub(member, 1, SORT_KEY_SIZE) end
    end
  end
  return ids, sort_keys
end

-- Makes up to a batch of them ready, or dead after their last attempt, and flushes. Unless dead_jobs
-- is false, it appends an ID, a record and a body to it for each job that dies.
local function recover_expired_jobs(queue, max_dead_count, error_message, dead_jobs)
  local ids, sort_keys = get_expired_leases(queue)
  if not ids[1] then return end
  local records, jobs, bodies, body_bytes = call('HMGET', queue.records_key, unpack(ids)), {}, {}, 0
  for i, id in ipairs(ids) do
    local job = decode_job(id, records[i])
    jobs[i] = job and job.sort_key == sort_keys[i] and not is_bundle(job) and job or new_corrupt_job(queue, id, nil, RUNNING, sort_keys[i])
    local body = dead_jobs and not jobs[i].is_corrupt and job.attempt >= job.max_attempts and call('HGET', queue.bodies_key, id)
    if is_body_valid(job, body) then bodies[i], body_bytes = body, body_bytes + #body end
    if body_bytes >= MAX_REPLY_BYTES then break end
  end
  local has_new_dead_job = false
  for i = #jobs, 1, -1 do -- each goes to the front, so the oldest ends up first
    local job = jobs[i]
    if job.is_corrupt then
      quarantine_job(queue, job)
    else
      local state = job.attempt < job.max_attempts and READY or DEAD
      job.last_error, has_new_dead_job = error_message, has_new_dead_job or state == DEAD
      local record = transition_job(queue, job, state, now)
      if bodies[i] then
        local n = #dead_jobs
        dead_jobs[n + 1], dead_jobs[n + 2], dead_jobs[n + 3] = job.id, record, bodies[i]
      end
    end
  end
  flush_writes(queue)
  if has_new_dead_job then trim_to_count(queue, DEAD, max_dead_count) end
end
