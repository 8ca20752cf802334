-- QueueControl: pauses, resumes or clears a queue, or deletes a schedule.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the action and the schedule's name.
-- Reply: the time.
-- include: queue/dispatch
-- include: queue/summary
-- include: queue/registry
-- include: common/publish

-- The values of bollard.QueueAction.
local PAUSE, RESUME, CLEAR = 1, 2, 3

-- Deletes a queue's keys without loading it, so that it also works on a corrupt queue. The server
-- frees large keys on another thread, so the time does not depend on the number of jobs.
local function clear_queue(queue)
  redis.pcall('HDEL', queue.registry_key, 'i' .. queue.name)
  if redis.pcall('HGET', queue.registry_key, 'q' .. queue.name) == '' then call('HDEL', queue.registry_key, 'q' .. queue.name) end
  call('UNLINK', queue.records_key, queue.bodies_key, queue.dedup_key, queue.index_key, unpack(queue.list_keys))
  publish(queue.channel, 'revoked')
  publish(queue.channel, 'changed')
end

return for_each_queue(function(queue, request)
  local action, schedule = unpack_binary('<BHc0', request)
  if action == CLEAR then
    clear_queue(queue)
    return { now }
  end
  local exists, field = load_queue(queue), 'q' .. queue.name
  if action == PAUSE then
    call('HSET', queue.registry_key, field, 'paused')
  elseif action == RESUME then
    if exists then call('HSET', queue.registry_key, field, '') else call('HDEL', queue.registry_key, field) end
    publish(queue.channel, 'changed')
  else
    call('HDEL', queue.registry_key, get_schedule_field(queue, LAST_RUN_PREFIX, schedule), get_schedule_field(queue, EXPRESSION_PREFIX, schedule))
  end
  return { now }
end)
