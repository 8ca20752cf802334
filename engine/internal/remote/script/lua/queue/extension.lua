-- The parts of transition_job and delete_job that maintain the state of format 2.
--
-- They use these fields of the marks hash, each a letter and a job's ID:
--   'r'  a completed job's result
--   'm'  a copy of an unfinished job's MEMBERSHIP, by which a job with a malformed record still leaves
--        its group and its key
--   'f'  the Retain of a JobWatch on a job in a ready bundle, which has no record of its own
-- include: queue/write_buffer
-- include: queue/order_keys

-- The priority, the time enqueued, the key sequence, the group and the key.
local MEMBERSHIP = '>BI7I6Hc0Hc0'

local function get_result(queue, job) return job.has_result and call('HGET', queue.dedup_key, 'r' .. job.id) or '' end

-- Stores the result of a job that is about to complete.
local function set_result(queue, job, result)
  upgrade_format(queue)
  job.has_result, queue.has_results = true, true
  set_field(queue, 'r' .. job.id, result)
end

-- Stores the changed fields of a single job, whose state and position stay.
local function update_record(queue, job)
  if has_extension(job) then upgrade_format(queue) end
  set_record(queue, job.id, job.sort_key .. encode_metadata(job))
end

local function get_bundle_watch(queue, id) return tonumber(queue.bundle_watch_count > 0 and call('HGET', queue.dedup_key, 'f' .. id)) end

local function watch_bundled_job(queue, id, retain)
  upgrade_format(queue)
  local old_retain = get_bundle_watch(queue, id)
  if not old_retain then queue.bundle_watch_count = queue.bundle_watch_count + 1 end
  set_field(queue, 'f' .. id, string.format('%d', math.max(retain, old_retain or 0)))
end

-- Deletes the watch that a job got while it was in a bundle. Returns its Retain, or nil if there is none.
local function pop_bundle_watch(queue, id)
  local retain = get_bundle_watch(queue, id)
  if retain then
    queue.bundle_watch_count = queue.bundle_watch_count - 1
    delete_field(queue, 'f' .. id)
  end
  return retain
end

local function restore_membership(queue, job)
  local ok, priority, enqueued_at, key_sequence, group, key = pcall(unpack_binary, MEMBERSHIP, call('HGET', queue.dedup_key, 'm' .. job.id))
  if ok or job.group then queue.has_corrupt_job = true end -- see is_claim_over
  if not ok or priority < 1 or priority > MAX_PRIORITY then return end
  job.priority, job.enqueued_at, job.key_sequence, job.group, job.key = priority, enqueued_at, key_sequence, group ~= '' and group, key ~= '' and key
end

-- Adds a new or dead job to its group and its key. Returns whether the key blocks it.
local function add_membership(queue, job)
  local is_behind_job = job.key and append_to_key(queue, job)
  if job.group then add_member(queue, get_group_job_member(job)) end
  local group, key = job.group or '', job.key or ''
  set_field(queue, 'm' .. job.id, pack(MEMBERSHIP, job.priority, job.enqueued_at, job.key_sequence, #group, group, #key, key))
  return is_behind_job
end

-- Raises a blocked job's ready_at to now, and returns the state and the timestamp that it gets. It
-- goes to its ready list directly unless that would overtake a due job.
local function get_release_state(queue, job)
  local priority, due_priorities = job.priority, queue.due_priorities
  job.ready_at = math.max(job.ready_at, now)
  if job.group or job.ready_at > now then return DELAYED, job.ready_at end
  if due_priorities[priority] == nil then due_priorities[priority] = queue.has_delayed_jobs and count_due_members(queue, priority) > 0 end
  return due_priorities[priority] and DELAYED or READY, now
end

-- Like get_release_state, for the job that remove_from_key returned.
local function get_unblocked_state(queue, job)
  if job.is_corrupt then return DEAD, now end
  return get_release_state(queue, job)
end

local function get_retention_member(retained_until, sort_key) return pack('>BI7I6c0', RETENTION_EXPIRY, retained_until, 0, sort_key) end

-- Runs before a job moves to state. Returns the state that it gets, which may be BLOCKED instead.
local function begin_transition(queue, job, state, timestamp)
  if job.is_corrupt then restore_membership(queue, job) end
  local watch_retain = queue.bundle_watch_count > 0 and (state == COMPLETED or state == DEAD) and pop_bundle_watch(queue, job.id)
  if watch_retain then job.is_watched, job.retain = true, math.max(job.retain, watch_retain) end
  if job.step then on_step_transition(queue, job, state) end
  if not queue.is_format_two and has_extension(job) then upgrade_format(queue) end
  local is_joining = (job.group or job.key) and (not job.state or is_finished(job)) and state ~= COMPLETED and state ~= DEAD
  if is_joining and add_membership(queue, job) then
    job.ready_at = state == DELAYED and timestamp or now
    return BLOCKED
  end
  if state == DELAYED and timestamp <= now and not job.group then queue.due_priorities[job.priority] = true end
  return state
end

-- Runs after a job has moved to state, or has been deleted if state is nil. Returns the job that
-- this unblocks, or nil.
local function end_transition(queue, job, state)
  local old_state = job.state
  if job.retained_until then remove_member(queue, get_retention_member(job.retained_until, job.sort_key)) end
  if job.group then
    if old_state == DELAYED then
      remove_member(queue, SUBQUEUE .. job.group .. job.sort_key .. job.id)
      if state ~= RUNNING and state ~= READY and state ~= DELAYED then update_subqueue(queue, job, true, nil) end
    end
    if (old_state == RUNNING) ~= (state == RUNNING) then count_running_job(queue, job, state == RUNNING and 1 or -1) end
  elseif queue.is_unnamed_group_at_max and queue.has_idle_worker and old_state == RUNNING and state ~= RUNNING then
    queue.wake_count = queue.wake_count + count_jobs(job)
  end
  if not state and old_state == COMPLETED and queue.has_results then
    for _, id in ipairs(job.ids or { job.id }) do delete_field(queue, 'r' .. id) end
  end

  local is_finishing = old_state and old_state ~= COMPLETED and old_state ~= DEAD and (not state or state == COMPLETED or state == DEAD)
  if not is_finishing then return nil end
  if job.is_watched then publish(queue.channel, 'finished:' .. job.id) end
  if job.group or job.key then delete_field(queue, 'm' .. job.id) end
  if job.group then remove_member(queue, get_group_job_member(job)) end
  return job.key and remove_from_key(queue, job) or nil
end
