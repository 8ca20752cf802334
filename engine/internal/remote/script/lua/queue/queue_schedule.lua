-- QueueSchedule: reads a schedule's last run time. A new schedule starts now, and so does one
-- whose stored expression differs from the request's.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the schedule's name, followed by its expression, which may be empty.
-- Reply: the time and the last run time.
-- include: queue/dispatch
-- include: queue/summary
-- include: queue/registry

return for_each_queue(function(queue, request)
  load_queue(queue)
  local schedule, position = unpack_binary('<Hc0', request)
  local expression = sub(request, position)
  local last_run_field = get_schedule_field(queue, LAST_RUN_PREFIX, schedule)
  local expression_field = get_schedule_field(queue, EXPRESSION_PREFIX, schedule)
  local last_run, stored_expression = unpack(call('HMGET', queue.registry_key, last_run_field, expression_field))
  if last_run and #last_run ~= 8 then raise_corrupt(queue.registry_key, 'has a malformed last run time for the schedule') end

  local is_new_expression = expression ~= '' and expression ~= stored_expression
  if not last_run or is_new_expression and stored_expression then
    last_run = pack('<d', now)
    call('HSET', queue.registry_key, last_run_field, last_run)
  end
  if is_new_expression then call('HSET', queue.registry_key, expression_field, expression) end
  return { now, (unpack_binary('<d', last_run)) }
end)
