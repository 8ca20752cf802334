-- Leases jobs from the fronts of the ready lists.
--
-- The claim table has the request's max_jobs, token, expires_at, default_max_attempts and group limits, and
-- accumulates: reply; job_count and body_bytes in that reply; entry_count, the list entries
-- consumed; and entries, an ID for each job or {ID, suffixes} for each bundle, for a replay.
-- include: queue/promote

-- The most list entries that one claim consumes. Cancelled jobs leave empty entries.
local MAX_ENTRY_COUNT = 16 * MAX_BATCH_SIZE

local function is_claim_full(claim)
  return claim.job_count == claim.max_jobs or claim.body_bytes >= MAX_REPLY_BYTES or claim.entry_count >= MAX_ENTRY_COUNT
end

-- Returns how many list entries to read for job_count jobs, after consumed_count entries of the
-- same list gave too few.
local function get_page_size(queue, priority, job_count, consumed_count)
  if queue.has_bundles and consumed_count == 0 then
    local entry_count = call('LLEN', queue.list_keys[priority])
    return math.min(math.ceil(job_count * entry_count / queue.ready_counts[priority]) + 1, job_count)
  end
  return math.min(math.max(job_count, consumed_count), MAX_BATCH_SIZE)
end

-- Reduces bundle to its first count jobs. The others stay in the ready list, at list_index.
local function split_bundle(queue, bundle, body, list_index, count)
  local first_body, remaining_id, remaining_count = remove_from_bundle(queue, bundle, body, 0, count)
  local priority, duplicate_count = bundle.priority, #bundle.id_suffixes - count - remaining_count
  call('LSET', queue.list_keys[priority], list_index, remaining_id)
  queue.ready_counts[priority] = queue.ready_counts[priority] - duplicate_count
  bundle.id_suffixes, bundle.body = sub(bundle.id_suffixes, 1, count), first_body
end

-- Makes job, which is at index first of page, a run with the following entries that have the same
-- inline metadata, and appends those to the claim's reply.
local function extend_run(queue, claim, page, first, job, body)
  local ids, metadata, reply, entries = { job.id }, sub(body, 1, INLINE_METADATA_SIZE), claim.reply, claim.entries
  local page_ids, records, bodies, n, body_bytes = page.ids, page.records, page.bodies, #entries, claim.body_bytes
  for i = first + 1, math.min(#page_ids, first + claim.max_jobs - claim.job_count - 1) do
    local id = page_ids[i]
    local next_body = not records[i] and (bodies[i] or call('HGET', queue.bodies_key, id))
    if not next_body or #next_body < INLINE_HEADER_SIZE or sub(next_body, 1, INLINE_METADATA_SIZE) ~= metadata then break end
    n, body_bytes = n + 1, body_bytes + #next_body
    ids[i - first + 1], entries[n], reply[3 * n - 1], reply[3 * n], reply[3 * n + 1] = id, id, id, '', next_body
  end
  job.ids, claim.body_bytes = ids, body_bytes
end

-- Starts the next attempt of a job, run or bundle, and returns its record.
local function lease_job(queue, claim, job)
  job.attempt, job.started_at, job.token = job.attempt + 1, now, claim.token
  job.done, job.total = 0, 0 -- extended
  if job.max_attempts == 0 then job.max_attempts = claim.default_max_attempts end
  claim.job_count = claim.job_count + count_jobs(job)
  return transition_job(queue, job, RUNNING, claim.expires_at)
end

-- Leases the job or bundle at index i of page. Returns how many entries that consumes.
local function claim_entry(queue, claim, page, i, priority)
  local id = page.ids[i]
  local body = page.bodies[i] or call('HGET', queue.bodies_key, id)
  local job = decode_job(id, page.records[i], body)
  if not (job and is_ready(job) and job.priority == priority and is_body_valid(job, body)) then
    quarantine_job(queue, new_corrupt_job(queue, id, priority, READY))
    claim.entry_count = claim.entry_count + MAX_ENTRY_COUNT / MAX_BATCH_SIZE -- at most a batch of these per claim
    return 1
  end

  local consumed_count, reply, n = 1, claim.reply, #claim.entries + 1
  if #job.id_suffixes > claim.max_jobs - claim.job_count then
    split_bundle(queue, job, body, i, claim.max_jobs - claim.job_count)
    consumed_count, body = 0, job.body
  end
  claim.entries[n], claim.body_bytes = is_bundle(job) and { id, job.id_suffixes } or id, claim.body_bytes + #body
  reply[3 * n - 1], reply[3 * n], reply[3 * n + 1] = id, '', body
  if not job.record and page.ids[i + 1] and can_batch_jobs(queue) then
    extend_run(queue, claim, page, i, job, body)
    consumed_count = #job.ids
  end
  reply[3 * n] = lease_job(queue, claim, job)
  return consumed_count
end

-- Leases jobs from the first page_size entries of a ready list. Returns how many entries it consumed.
local function claim_page(queue, claim, priority, page_size)
  local ids = call('LRANGE', queue.list_keys[priority], '1', page_size)
  if not ids[1] then
    -- A corrupt bundle leaves the count too high, since its number of jobs is unknown.
    queue.ready_counts[priority] = 0
    return 0
  end
  local page = {
    ids = ids, records = call('HMGET', queue.records_key, unpack(ids)),
    bodies = queue.has_large_bodies and {} or call('HMGET', queue.bodies_key, unpack(ids)),
  }
  local consumed_count = 0
  while consumed_count < #ids and not is_claim_full(claim) do
    local i = consumed_count + 1
    consumed_count = consumed_count + (ids[i] == '' and 1 or claim_entry(queue, claim, page, i, priority))
  end
  -- The last consumed entry stays, as the new sentinel.
  call('LTRIM', queue.list_keys[priority], consumed_count, '-1')
  queue.list_offsets[priority], claim.entry_count = queue.list_offsets[priority] + consumed_count, claim.entry_count + consumed_count
  return consumed_count
end

-- Leases the jobs of one priority that have no group, until they run out or the claim is full.
local function claim_from_list(queue, claim, priority)
  local missing_count, consumed_count = claim.max_jobs - claim.job_count - queue.ready_counts[priority], 0
  if missing_count > 0 then promote_due_jobs(queue, priority, missing_count) end
  while queue.ready_counts[priority] > 0 and not is_claim_full(claim) do
    local page_size = get_page_size(queue, priority, claim.max_jobs - claim.job_count, consumed_count)
    consumed_count = consumed_count + claim_page(queue, claim, priority, page_size)
  end
end
