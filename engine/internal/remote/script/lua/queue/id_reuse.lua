-- Frees a finished job's ID for a new job, and reserves IDs for UniqueFor.
-- include: queue/dedup
-- include: queue/lookup
-- include: queue/transition

-- As in bollard.DeriveDeadJobID.
local MAX_DEAD_ID_PREFIX_LENGTH = 8160

-- Moves a dead job to the first unused derived ID, and flushes. Its state and position stay.
local function rename_dead_job(queue, job)
  local length, suffix = math.min(#job.id, MAX_DEAD_ID_PREFIX_LENGTH), job.timestamp
  while length > 0 and length < #job.id and bit.band(byte(job.id, length + 1), 0xc0) == 0x80 do length = length - 1 end
  flush_writes(queue)
  local new_id
  repeat
    new_id, suffix = sub(job.id, 1, length) .. string.format('~dead-%d', suffix), suffix + 1
  until call('HEXISTS', queue.bodies_key, new_id) == 0 or suffix > 2 ^ 53
  local member = get_chunk(queue, job.sort_key)
  if not member then raise_corrupt(queue.index_key, 'lacks the chunk of a dead job') end
  replace_chunk_ids(queue, member, { [job.id] = new_id })
  append_to_buffer(queue, 'job_deletes', { job.id })
  set_record(queue, new_id, job.record)
  set_body(queue, new_id, call('HGET', queue.bodies_key, job.id) or '')
  flush_writes(queue)
end

-- Frees id if it belongs to a finished job. Returns the reply character for a new job with that
-- ID, and whether other IDs may have gained hash fields.
local function free_job_id(queue, id)
  local job = find_job(queue, id)
  if not job then return 'y' end
  local was_bundle = is_bundle(job) and is_finished(job)
  if was_bundle then job = find_unpacked_job(queue, id) end
  if job.is_corrupt then return 'c' end
  if not is_finished(job) then return 'n' end
  if is_dead(job) then rename_dead_job(queue, job) else delete_job(queue, job) end
  return 'y', was_bundle or is_dead(job)
end

-- Rejects new jobs with the given ID until expires_at.
local function reserve_id(queue, id, expires_at)
  set_dedup_entry(queue, 'u' .. id, '', expires_at, select(2, get_dedup_entry(queue, 'u' .. id)))
  local _, last_expires_at = get_dedup_entry(queue, 'holds')
  set_dedup_entry(queue, 'holds', '', math.max(last_expires_at or 0, expires_at), last_expires_at)
end
