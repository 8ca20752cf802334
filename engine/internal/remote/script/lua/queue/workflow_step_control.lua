-- StepControl: holds, kills, releases, detaches or inspects workflow steps.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the revision and the number of commands; their IDs; and for each the action and the error.
-- Reply: an array of one string, with a REPORT for each command that was applied: the step's
-- version, its outcome, and its bollard.JobState or 0.
-- include: queue/dispatch
-- include: queue/transition
-- include: queue/workflow_hooks
-- include: queue/workflow_staged

local REPORT = '<dBB'
-- The values of bollard.StepAction.
local INSPECT, KILL, RELEASE, DETACH = 0, 2, 3, 4
-- bollard.WorkflowRetention and bollard.MaxStepBatchBytes.
local WORKFLOW_RETENTION, MAX_STEP_BATCH_BYTES = 86400e6, 524288

local job_states = { [READY] = 1, [DELAYED] = 2, [RUNNING] = 3, [COMPLETED] = 4, [DEAD] = 5, [BLOCKED] = 6 }

-- Returns a staged step as a new job, or nil if there is none or it is malformed.
local function load_staged_step(queue, id)
  local stored = call('HGET', queue.dedup_key, STAGED_PREFIX .. id)
  if not stored or #stored < MIN_STAGED_SIZE or #stored < MIN_STAGED_SIZE + unpack_binary('<H', stored, MIN_STAGED_SIZE - 1) then return nil end
  local priority, max_attempts, ready_at, retain, group, position = unpack_binary(STAGED_HEADER, stored)
  if priority < 1 or priority > MAX_PRIORITY then return nil end
  local job = new_job(id, priority, max_attempts)
  job.ready_at, job.retain, job.group = math.max(ready_at, now), retain, group ~= '' and group
  job.step, job.body = pack(STEP, 1, 0, 0), sub(stored, position)
  queue.has_large_bodies = queue.has_large_bodies or #job.body > MAX_SMALL_BODY_BYTES
  return job
end

-- Makes a step an ordinary job, unless it can still run.
local function detach_step(queue, job, error_message)
  local _, pin = get_step_outcome(job, job.state)
  if pin > 0 then
    job.step, job.retain = false, math.max(job.retain - pin, now + WORKFLOW_RETENTION - job.timestamp)
    transition_job(queue, job, job.state, job.timestamp)
  elseif is_step_held(job) then
    job.step, job.last_error = false, error_message
    transition_job(queue, job, DEAD, now)
  end
end

-- Applies an action other than DETACH to a held step, and returns its new state and timestamp.
local function control_held_step(queue, job, action, revision, error_message)
  local _, version, accepted_revision = decode_step(job)
  if action == RELEASE then
    job.step, job.last_error = pack(STEP, 0, version, accepted_revision), ''
    local state, timestamp = get_release_state(queue, job)
    transition_job(queue, job, state, timestamp)
    return state, timestamp
  end
  if revision < accepted_revision then return job.state end
  local state, last_error = action == KILL and DEAD or BLOCKED, action == KILL and error_message or ''
  local is_changed = revision > accepted_revision or last_error ~= job.last_error
  job.step, job.last_error = pack(STEP, 1, version, revision), last_error
  if state ~= job.state then
    transition_job(queue, job, state, now)
  elseif is_changed then
    update_record(queue, job)
  end
  return state
end

-- Returns the report of a step that has no job.
local function encode_absent_report(queue, id, may_be_staged)
  if may_be_staged and call('HEXISTS', queue.dedup_key, STAGED_PREFIX .. id) == 1 then return pack(REPORT, 0, STEP_PENDING, job_states[BLOCKED]) end
  local message = load_messages(queue, STEP_TOPIC, { id }).values[1]
  if not message then return pack(REPORT, 0, STEP_CANCELED, 0) end
  local version, outcome = unpack_binary(MESSAGE, message, SORT_KEY_SIZE + 1)
  return pack(REPORT, version, outcome, 0)
end

return for_each_queue(function(queue, request)
  local revision, command_count, position = unpack_binary('<dH', request)
  if not load_queue(queue) then return { string.rep(pack(REPORT, 0, STEP_CANCELED, 0), command_count) } end
  local ids
  ids, position = unpack_array('Hc0', command_count, request, position)
  local records, reports, unstaged_fields, body_bytes = call('HMGET', queue.records_key, unpack(ids)), {}, {}, 0
  for i, id in ipairs(ids) do
    local action, error_message
    action, error_message, position = unpack_binary('<BHc0', request, position)
    local job = records[i] and decode_job(id, records[i])
    if not records[i] and action ~= INSPECT then
      unstaged_fields[#unstaged_fields + 1] = STAGED_PREFIX .. id
      job = action ~= DETACH and load_staged_step(queue, id)
      body_bytes = body_bytes + (job and #job.body or 0)
    end
    local state, timestamp = job and job.state, job and job.timestamp
    if job and job.step and action == DETACH then
      detach_step(queue, job, error_message)
    elseif job and job.step and action ~= INSPECT and is_step_held(job) then
      state, timestamp = control_held_step(queue, job, action, revision, error_message)
    end
    if job and job.step then
      state = state == DELAYED and timestamp <= now and READY or state
      reports[i] = pack(REPORT, select(2, decode_step(job)), (get_step_outcome(job, state)), job_states[state])
    else
      reports[i] = encode_absent_report(queue, id, action == INSPECT)
    end
    if body_bytes > MAX_STEP_BATCH_BYTES then break end
  end
  if unstaged_fields[1] then call('HDEL', queue.dedup_key, unpack(unstaged_fields)) end
  queue.written_count = queue.written_count + body_bytes / MAX_SMALL_BODY_BYTES
  flush_writes(queue)
  return { table.concat(reports) }
end)
