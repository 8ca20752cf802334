-- StepStage: stores steps invisibly, and the check message of their workflow.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the workflow's ID, its step count, the check's delay, the ARGV offset of the bodies and
-- the number of steps; their IDs; and a ROW for each: its priority, max attempts, delay, earliest
-- time, retention and encoded group.
-- Reply: 'y'.
-- include: queue/dispatch
-- include: queue/create
-- include: queue/workflow_messages
-- include: queue/workflow_staged

local HEADER, ROW = '<Hc0ddHH', '<BddddHc0'

return for_each_queue(function(queue, request)
  local workflow_id, workflow_step_count, check_delay, body_offset, step_count, position = unpack_binary(HEADER, request)
  local ids
  ids, position = unpack_array('Hc0', step_count, request, position)
  load_or_create_queue(queue)
  local check = load_messages(queue, CHECK_TOPIC, { workflow_id })
  local records, messages = call('HMGET', queue.records_key, unpack(ids)), load_messages(queue, STEP_TOPIC, ids).values
  for i, id in ipairs(ids) do
    local priority, max_attempts, delay, not_before, retain, group
    priority, max_attempts, delay, not_before, retain, group, position = unpack_binary(ROW, request, position)
    if not records[i] and not messages[i] then
      local header = pack(STAGED_HEADER, priority, max_attempts, math.max(now + delay, not_before), retain, #group, group)
      call('HSETNX', queue.dedup_key, STAGED_PREFIX .. id, header .. ARGV[body_offset + i])
    end
  end
  write_messages(queue, check, { pack(MESSAGE, 0, 0, workflow_step_count, now) }, check_delay)
  upgrade_format(queue)
  queue.has_steps, queue.written_count = true, queue.written_count + step_count
  flush_writes(queue)
  return 'y'
end)
