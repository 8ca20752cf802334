-- The job table, its encoding, and the predicates on its state.
--
-- One table can stand for several jobs that have the same metadata, in one of two ways:
--   a run     job.ids lists them. Each has its own record and body. If they are all the jobs of a
--             chunk, job.whole_chunk may be its index member, which saves looking it up.
--   a bundle  job.id_suffixes is not empty. They share one record and body; see bundles.lua.
--
-- In format 2, the record of a single job may end in an extension, with these fields:
--   group         the encoded name of its group, or false; see groups.lua
--   key           its order key or debounce key, or false; see order_keys.lua
--   key_sequence  its position in that key
--   retain        how long it is exempt from retention after it finishes
--   is_watched    its finish is published
--   has_result    the marks hash has its result
--   done, total   its progress
--   step          the state of a workflow step, or false; see workflow_hooks.lua
-- include: queue/format

-- An extension starts with a zero byte, which is not an ID suffix, and then has the flags.
local EXTENSION, IS_WATCHED, HAS_RESULT = '>BBI7I7I7I6Hc0Hc0Bc0', 1, 2

-- Returns a job that is not stored yet, and so has no state. job.timestamp is the one in the sort
-- key: when the job is due, its lease expires, or it finished.
local function new_job(id, priority, max_attempts)
  return {
    id = id, ids = false, id_suffixes = '', state = false, sort_key = false, timestamp = 0, record = false, body = false,
    priority = priority, attempt = 0, max_attempts = max_attempts, token = NO_TOKEN, last_error = '',
    enqueued_at = now, ready_at = now, started_at = 0,
    group = false, key = false, key_sequence = 0, retain = 0, is_watched = false, has_result = false, -- extended
    done = 0, total = 0, step = false, retained_until = false, -- extended
  }
end

local function has_extension(job)
  return job.group or job.key or job.step or job.is_watched or job.has_result or job.retain + job.done + job.total > 0
end

local function encode_extension(job)
  local group, key, step = job.group or '', job.key or '', job.step or ''
  return pack(EXTENSION, 0, (job.is_watched and IS_WATCHED or 0) + (job.has_result and HAS_RESULT or 0),
    job.retain, job.done, job.total, job.key_sequence, #group, group, #key, key, #step, step)
end

-- Finishes decode_job for a record that has an extension at position.
local function decode_extension(job, position, state_code)
  local ok, _, flags, retain, done, total, key_sequence, group, key, step = pcall(unpack_binary, EXTENSION, job.record, position)
  if not ok or job.priority < 1 or job.priority > MAX_PRIORITY then return nil end
  job.retain, job.done, job.total, job.key_sequence = retain, done, total, key_sequence
  job.group, job.key, job.step = group ~= '' and group, key ~= '' and key, step ~= '' and step
  job.is_watched, job.has_result = flags % 2 == IS_WATCHED, flags >= HAS_RESULT
  if state_code == (job.group and GROUPED or 0) + job.priority then
    job.state = DELAYED
  elseif state_code == RETAINED + COMPLETED or state_code == RETAINED + DEAD then
    job.state, job.retained_until = state_code - RETAINED, job.timestamp + retain
  elseif state_code >= RUNNING and state_code <= DEAD or state_code == BLOCKED or state_code == READY and not job.group then
    job.state = state_code
  end
  return job.state and job or nil
end

-- Decodes a job from its record or, if record is false, from the inline header of its body.
-- Returns nil if that is missing or malformed.
local function decode_job(id, record, body)
  local job, state_code, _ = new_job(id), READY, nil
  if record then
    if #record < RECORD_SIZE or #record < RECORD_SIZE + unpack_binary('>H', record, RECORD_SIZE - 1) then return nil end
    local position
    state_code, job.timestamp, _, job.priority, job.attempt, job.max_attempts, job.enqueued_at, job.ready_at, job.started_at,
      job.token, job.last_error, position = unpack_binary(RECORD, record)
    job.record, job.sort_key = record, sub(record, 1, SORT_KEY_SIZE)
    if byte(record, position) == 0 then return decode_extension(job, position, state_code) end -- extended
    job.id_suffixes = sub(record, position)
  else
    if not body or #body < INLINE_HEADER_SIZE then return nil end
    local sequence
    job.priority, job.max_attempts, job.ready_at, sequence = unpack_binary(INLINE_HEADER, body)
    job.enqueued_at, job.sort_key = 0, pack(SORT_KEY, READY, job.ready_at, sequence)
  end
  if state_code > DEAD or job.priority < 1 or job.priority > MAX_PRIORITY or #job.id_suffixes > CHUNK_CAPACITY then return nil end
  job.state = state_code >= DELAYED and state_code <= MAX_PRIORITY and DELAYED or state_code
  return job
end

-- Returns a substitute for a job whose record or body is malformed. The caller passes the state
-- and the sort key under which it found the ID, if it knows them.
local function new_corrupt_job(queue, id, priority, state, sort_key)
  local job = new_job(id, priority or 2, 1)
  job.is_corrupt, job.attempt, job.state, job.sort_key = true, 1, state, sort_key
  job.last_error = 'corrupt data: the entry for this job in key "' .. queue.records_key .. '" or "' .. queue.bodies_key .. '" is malformed'
  return job
end

local function raise_corrupt_job(queue)
  raise_corrupt(queue.records_key, 'or "' .. queue.bodies_key .. '" has a malformed entry for the job')
end

local function encode_metadata(job)
  local metadata = pack(METADATA, job.priority, job.attempt, job.max_attempts, job.enqueued_at, job.ready_at, job.started_at,
    job.token, #job.last_error, job.last_error)
  if has_extension(job) then return metadata .. encode_extension(job) end -- extended
  return metadata
end

local function is_ready(job) return job.state == READY end

local function is_delayed(job) return job.state == DELAYED end

local function is_blocked(job) return job.state == BLOCKED end

-- Reports whether users see the job as delayed. A DELAYED job that is due counts as ready.
local function is_due_later(job) return job.state == DELAYED and job.timestamp > now end

local function is_running(job) return job.state == RUNNING end

local function is_dead(job) return job.state == DEAD end

local function is_finished(job) return job.state == COMPLETED or job.state == DEAD end

local function is_leased_to(job, token) return job.state == RUNNING and job.token == token end

local function is_bundle(job) return job.id_suffixes ~= '' end

-- Returns how many jobs a job table stands for.
local function count_jobs(job) return job.ids and #job.ids or job.id_suffixes == '' and 1 or #job.id_suffixes end
