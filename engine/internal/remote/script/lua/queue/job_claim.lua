-- JobClaim: requeues the jobs whose leases have expired, and leases ready jobs.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: 1 if it has group limits; the token, its serial, max jobs, the lease duration and the
-- default max attempts; the completed jobs, completed bytes and dead jobs to keep; max running, max
-- starts and their period, for the queue and then for each group; the error for an expired lease;
-- 1 if the claimer waits on the idle list; and 1 if it asks for the jobs that die.
-- Reply: the time to wait, and then an ID, a record and a body for each job or bundle. An empty
-- record stands for the previous one. If the queue has workflow steps or a reported job died, a list
-- follows: 1 or 0 for the steps, and the same three items for each dead job.
-- include: queue/variants
-- include: queue/dispatch
-- include: queue/registry
-- include: queue/dedup
-- include: queue/lookup
-- include: queue/recover
-- include: queue/retain
-- include: queue/claim_groups

local REQUEST = '<Bc16dddddddddddddHc0BB'

-- Answers a resent claim with the jobs that it still holds, and extends their leases.
local function replay_claim(queue, encoded_entries, token, expires_at)
  local ok, entries = pcall(cmsgpack.unpack, encoded_entries)
  if not ok or type(entries) ~= 'table' then raise_corrupt(queue.dedup_key, 'has a malformed claim') end
  local reply = { 0 }
  for _, entry in ipairs(entries) do
    local has_suffixes = type(entry) == 'table' and type(entry[1]) == 'string' and type(entry[2]) == 'string'
    if not has_suffixes and type(entry) ~= 'string' then raise_corrupt(queue.dedup_key, 'has a malformed claim') end
    for _, id in ipairs(has_suffixes and get_bundled_ids(entry[1], entry[2]) or { entry }) do
      local job = find_unpacked_job(queue, id)
      local body = job and is_leased_to(job, token) and call('HGET', queue.bodies_key, id)
      if is_body_valid(job, body) then
        local n = #reply
        reply[n + 1], reply[n + 2], reply[n + 3] = id, transition_job(queue, job, RUNNING, math.max(job.timestamp, expires_at)), body
      end
    end
  end
  flush_writes(queue)
  return reply
end

-- Returns how many more attempts may start in the current period, and when that number next
-- rises. Each claim adds a RATE_LOG member with the time at which it stops counting and, as its
-- sequence, the queue's start_count before it.
local function get_start_capacity(queue, max_starts)
  local expired = get_due_members(queue, RATE_LOG, MAX_BATCH_SIZE)
  if expired[1] then call('ZREM', queue.index_key, unpack(expired)) end
  local expires_at, earlier_start_count = get_first_member(queue, RATE_LOG, now + 1)
  return max_starts - (expires_at and queue.start_count - earlier_start_count or 0), expires_at
end

-- Returns when the first delayed job is due, or nil. It clears has_delayed_jobs if there is none.
local function get_next_due_time(queue)
  local due_at
  if queue.has_delayed_jobs then
    for priority = 1, MAX_PRIORITY do due_at = min_time(due_at, get_first_member(queue, priority, 0)) end
  end
  queue.has_delayed_jobs = due_at ~= nil
  return due_at
end

-- Returns the time until wake_at or the first lease expiry, whichever is earlier, or -1 if there is neither.
local function get_wait_time(queue, wake_at)
  wake_at = min_time(wake_at, queue.state_counts[RUNNING] > 0 and get_first_member(queue, RUNNING, 0))
  return wake_at and math.max(wake_at - now, 0) or -1
end

-- Appends the reply's last list if it is needed. dead_jobs is false, or that list with a 0 as its first item.
local function append_notices(queue, reply, dead_jobs)
  if queue.has_steps then -- extended
    dead_jobs = dead_jobs or {} -- extended
    dead_jobs[1] = 1 -- extended
  end -- extended
  if dead_jobs and (dead_jobs[1] == 1 or dead_jobs[2]) then reply[#reply + 1] = dead_jobs end
  return reply
end

-- Leases jobs in priority order. Returns true if the ready jobs ran out before the claim was full.
local function claim_ready_jobs(queue, claim)
  for priority = MAX_PRIORITY, 1, -1 do
    if queue.is_format_two then claim_round_robin(queue, claim, priority) else -- extended
      claim_from_list(queue, claim, priority)
    end -- extended
    if is_claim_full(claim) then return false end
  end
  return true
end

return for_each_queue(function(queue, request)
  local has_group_limits, token, serial, max_jobs, lease, default_max_attempts, max_completed_count, max_completed_bytes, max_dead_count,
    max_running, max_starts, period, group_max_running, group_max_starts, group_period, error_message, waits, reports_dead =
    unpack_binary(REQUEST, request)
  local source, dead_jobs = sub(token, 1, 8), reports_dead == 1 and { 0 }
  -- Ends the claim. is_idle tells whether a new job or a free slot should wake the claimer.
  local function finish_claim(reply, is_idle)
    if waits == 1 then set_worker_idle(queue, source, is_idle) end
    if queue.stored_summary then flush_writes(queue) end
    return append_notices(queue, reply, dead_jobs)
  end

  if not load_queue(queue) then return finish_claim({ -1 }, true) end
  delete_expired_entries(queue)
  local claimer_field = 'c' .. source
  local last_claim, last_claim_expires_at = get_dedup_entry(queue, claimer_field)
  if last_claim then
    if #last_claim < 8 then raise_corrupt(queue.dedup_key, 'has a malformed claim') end
    local last_serial = unpack_binary('<d', last_claim)
    if last_serial > serial then return append_notices(queue, { 0 }) end
    if last_serial == serial then return append_notices(queue, replay_claim(queue, sub(last_claim, 9), token, now + lease)) end
  end
  if has_group_limits == 1 then upgrade_format(queue) end -- extended
  if queue.is_format_two then -- extended
    delete_expired_starts(queue) -- extended
    expire_retained_jobs(queue, max_completed_count, max_completed_bytes, max_dead_count) -- extended
  end -- extended
  if queue.state_counts[RUNNING] > 0 then recover_expired_jobs(queue, max_dead_count, error_message, dead_jobs) end
  if is_paused(queue) then return finish_claim({ get_wait_time(queue) }, false) end

  if max_running > 0 then
    max_jobs = math.min(max_jobs, max_running - queue.state_counts[RUNNING])
    if max_jobs <= 0 then
      -- A new job could not start either, so only a free slot needs to wake a worker.
      queue.at_max_running, queue.has_idle_worker = true, false
      return finish_claim({ get_wait_time(queue) }, true)
    end
  end
  if max_starts > 0 then
    local capacity, rises_at = get_start_capacity(queue, max_starts)
    if capacity <= 0 then return finish_claim({ get_wait_time(queue, rises_at) }, false) end
    max_jobs = math.min(max_jobs, capacity)
  end

  local claim = {
    max_jobs = max_jobs, token = token, expires_at = now + lease, default_max_attempts = default_max_attempts,
    reply = { 0 }, entries = {}, job_count = 0, body_bytes = 0, entry_count = 0,
    group_max_running = group_max_running, group_max_starts = group_max_starts, group_period = group_period, -- extended
    unnamed_running_count = queue.state_counts[RUNNING] - queue.grouped_running_count, start_capacities = {}, started_groups = {}, -- extended
  }
  local is_exhausted = claim_ready_jobs(queue, claim)
  queue.is_unnamed_group_at_max = get_unnamed_running_capacity(claim) <= 0 -- extended
  if claim.job_count > 0 then
    set_with_nonce_ttl(queue, claimer_field, pack('<d', serial) .. cmsgpack.pack(claim.entries), last_claim_expires_at)
    if max_starts > 0 then
      call('ZADD', queue.index_key, '0', pack(SORT_KEY, RATE_LOG, now + period, queue.start_count))
      queue.start_count = queue.start_count + claim.job_count
    end
  end
  if is_exhausted then
    -- A free slot is of no use without a ready job, so only a new job needs to wake a worker.
    queue.has_idle_worker, queue.at_max_running = true, false
    local due_at = get_next_due_time(queue)
    if queue.is_format_two then due_at = get_next_turn_time(queue, claim, due_at) end -- extended
    claim.reply[1] = get_wait_time(queue, min_time(due_at, claim.job_count > 0 and claim.expires_at))
  elseif queue.has_idle_worker and (queue.has_delayed_jobs or (queue.group_count or 0) > 0) then
    -- This worker may now be busy, and may be the only one with a timer for the next due job.
    queue.wake_count = 1
  end
  return finish_claim(claim.reply, is_exhausted)
end)
