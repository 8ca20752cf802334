-- Sends the writes that buffers.lua collects.
-- include: queue/summary
-- include: queue/chunks
-- include: queue/idle_workers
-- include: queue/groups
-- include: queue/workflow_hooks

local function flush_format_two(queue)
  if queue.step_messages then flush_step_messages(queue) end
  if queue.changed_groups then flush_groups(queue) end
  if queue.field_deletes then call('HDEL', queue.dedup_key, unpack(queue.field_deletes)) end
  if queue.field_sets then call('HSET', queue.dedup_key, unpack(queue.field_sets)) end
  queue.field_deletes, queue.field_sets = false, false
end

-- Sends the buffered writes, notifications and the summary. Deletes go first, so a job can be replaced in one flush.
local function flush_writes(queue)
  flush_format_two(queue) -- extended
  if queue.chunk_removals or queue.new_chunks then flush_chunks(queue) end
  queue.written_count = queue.written_count + (#queue.record_sets + #queue.body_sets) / 2
  if queue.index_removes then call('ZREM', queue.index_key, unpack(queue.index_removes)) end
  if queue.index_adds then call('ZADD', queue.index_key, unpack(queue.index_adds)) end
  if queue.job_deletes then
    queue.written_count = queue.written_count + #queue.job_deletes
    call('HDEL', queue.records_key, unpack(queue.job_deletes))
    call('HDEL', queue.bodies_key, unpack(queue.job_deletes))
  end
  if queue.body_sets[1] then
    call('HSET', queue.bodies_key, unpack(queue.body_sets))
    queue.body_sets = {}
  end
  if queue.list_pushes then
    for priority, ids in pairs(queue.list_pushes) do call('RPUSH', queue.list_keys[priority], unpack(ids)) end
  end
  if queue.wake_count > 0 then
    local idle_entries = call('HGET', queue.registry_key, 'i' .. queue.name)
    if not wake_workers(queue.registry_key, queue.name, queue.channel, idle_entries, queue.wake_count) then
      -- All workers were woken. Those whose claims come up short again set their flag again.
      queue.has_idle_worker, queue.at_max_running = false, false
    end
    queue.wake_count = 0
  end
  local summary = encode_summary(queue)
  if summary ~= queue.stored_summary then
    queue.stored_summary = summary
    set_record(queue, '', summary)
  end
  if queue.record_sets[1] then
    call('HSET', queue.records_key, unpack(queue.record_sets))
    queue.record_sets = {}
  end
  queue.index_removes, queue.index_adds, queue.job_deletes, queue.list_pushes = false, false, false, false
end
