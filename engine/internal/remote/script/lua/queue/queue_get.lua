-- QueueGet: counts a queue's jobs.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: 1 if it asks for the age of the oldest ready job.
-- Reply: 1 if the queue is paused; the counts of ready, delayed, running, completed, dead and
-- blocked jobs; and that age.
-- include: queue/dispatch
-- include: queue/summary
-- include: queue/registry
-- include: queue/index
-- include: queue/job

-- The most empty entries, which canceled jobs leave, that are skipped to find a list's first job.
local MAX_EMPTY_ENTRY_COUNT = 16 * MAX_BATCH_SIZE

local function count_members(queue, state_code, min_timestamp)
  return call('ZLEXCOUNT', queue.index_key, encode_range_bound(state_code, min_timestamp), encode_range_bound(state_code + 1, 0))
end

local function get_first_due_id(queue, state_code) return get_member_ids(get_due_members(queue, state_code, '1'))[1] end

local function get_first_listed_id(queue, priority)
  for _, page_size in ipairs({ 1, MAX_EMPTY_ENTRY_COUNT }) do
    for _, id in ipairs(call('LRANGE', queue.list_keys[priority], '1', page_size)) do
      if id ~= '' then return id end
    end
  end
end

-- Returns when the job with the given ID became ready, or nil. Only a small body lacks a record.
local function get_ready_time(queue, id)
  local record = id and call('HGET', queue.records_key, id)
  local job = id and decode_job(id, record, not record and call('HGET', queue.bodies_key, id))
  return job and job.ready_at
end

local function get_ready_age(queue)
  local ready_at = now
  for priority = 1, MAX_PRIORITY do
    local id = queue.ready_counts[priority] > 0 and get_first_listed_id(queue, priority) or get_first_due_id(queue, priority)
    ready_at = min_time(min_time(ready_at, get_ready_time(queue, id)), get_ready_time(queue, get_first_due_id(queue, GROUPED + priority)))
  end
  return now - ready_at
end

return for_each_queue(function(queue, request)
  local exists = load_queue(queue)
  local paused, ready_count, delayed_count = is_paused(queue) and 1 or 0, 0, 0
  if not exists then return { paused, 0, 0, 0, 0, 0, 0, 0 } end
  for priority = 1, MAX_PRIORITY do
    ready_count = ready_count + queue.ready_counts[priority]
    for _, state_code in ipairs({ priority, queue.is_format_two and GROUPED + priority or nil }) do
      -- A delayed job that is due counts as ready, although it is still in the index.
      ready_count, delayed_count = ready_count + count_due_members(queue, state_code), delayed_count + count_members(queue, state_code, now + 1)
    end
  end
  local counts = queue.state_counts
  return {
    paused, ready_count, delayed_count, counts[RUNNING],
    counts[COMPLETED] + (counts[RETAINED + COMPLETED] or 0), counts[DEAD] + (counts[RETAINED + DEAD] or 0),
    count_members(queue, BLOCKED, 0), byte(request) == 1 and get_ready_age(queue) or 0,
  }
end)
