-- Records a message whenever a workflow step finishes, is retried or is removed.
-- include: queue/workflow_messages

-- job.step is: 1 until the step is released, its version, and the workflow revision of the latest
-- command that it accepted.
local STEP, STEP_SIZE = '<Bdd', 17
-- The values of bollard.StepOutcome.
local STEP_PENDING, STEP_DEAD, STEP_COMPLETED, STEP_COMPLETED_WITH_RESULT, STEP_CANCELED = 0, 1, 2, 3, 4
-- 30 years, which are added to job.retain while a step is dead or has a result.
local PIN_DURATION = 946080000e6

-- Returns the fields of job.step. A malformed one reads as a step that has been released.
local function decode_step(job)
  if #job.step ~= STEP_SIZE then return 0, 0, 0 end
  return unpack_binary(STEP, job.step)
end

local function is_step_held(job) return byte(job.step) == 1 end

-- Returns the outcome that a step has in state, and the part of job.retain that is due to it.
local function get_step_outcome(job, state)
  if state == DEAD then return STEP_DEAD, PIN_DURATION end
  if state ~= COMPLETED then return STEP_PENDING, 0 end
  if job.has_result then return STEP_COMPLETED_WITH_RESULT, PIN_DURATION end
  return STEP_COMPLETED, 0
end

-- Increments a step's version, and buffers its message.
local function add_step_message(queue, job, outcome)
  local is_held, version, revision = decode_step(job)
  job.step, queue.step_messages = pack(STEP, is_held, version + 1, revision), queue.step_messages or {}
  queue.step_messages[job.id] = pack(MESSAGE, version + 1, outcome, 0, now)
end

-- Call it before a step moves to state.
local function on_step_transition(queue, job, state)
  if state == RUNNING then return end
  local previous_outcome, previous_pin = get_step_outcome(job, job.state)
  local outcome, pin = get_step_outcome(job, state)
  -- Retry resets ready_at, but a step that has not been released keeps its stored delay.
  if state == BLOCKED and job.record then job.ready_at = select(8, unpack_binary(RECORD, job.record)) end
  if outcome ~= previous_outcome then
    job.retain = math.max(job.retain + pin - previous_pin, 0)
    add_step_message(queue, job, outcome)
  end
end

-- Call it before Cancel or Delete removes a step.
local function on_step_delete(queue, job)
  if job.state ~= COMPLETED then add_step_message(queue, job, STEP_CANCELED) end
end

-- Stores the buffered messages. Each replaces the step's earlier one, and is due at once.
local function flush_step_messages(queue)
  local ids, contents, count = {}, {}, 0
  for id, content in pairs(queue.step_messages) do
    count = count + 1
    ids[count], contents[count] = id, content
  end
  write_messages(queue, load_messages(queue, STEP_TOPIC, ids), contents, 0)
  queue.step_messages = false
end
