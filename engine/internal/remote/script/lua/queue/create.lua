-- include: queue/write_buffer

-- List offsets start high because they fall when a job is requeued at the front.
local INITIAL_LIST_OFFSET = 2 ^ 40

local function load_or_create_queue(queue)
  if load_queue(queue) then return end
  local sentinel = string.rep('\0', SENTINEL_SIZE)
  call('HSETNX', queue.registry_key, 'q' .. queue.name, '')
  call('HSET', queue.bodies_key, '', sentinel)
  call('HSET', queue.dedup_key, '', sentinel)
  call('ZADD', queue.index_key, '0', sentinel)
  queue.list_offsets, queue.ready_counts, queue.state_counts = {}, {}, { [RUNNING] = 0, [COMPLETED] = 0, [DEAD] = 0 }
  for priority = 1, MAX_PRIORITY do
    call('RPUSH', queue.list_keys[priority], '')
    queue.list_offsets[priority], queue.ready_counts[priority] = INITIAL_LIST_OFFSET, 0
  end
  queue.has_idle_worker = true -- a claim that finds no queue cannot set the flag
  flush_writes(queue)
end
