-- WorkflowCreate: commits or aborts a workflow that has no record.
--
-- KEYS, reply: see record.lua.
-- ARGV: for each key, the step count and the graph.
-- include: workflow/save_record

return for_each_record(function(key, request)
  local record = load_record(key, false)
  if not record[1] then
    local step_count, position = struct.unpack('<d', request)
    record = { '', string.rep('\0', step_count), '' }
    save_record(key, record, 0, step_count, now, 'graph', string.sub(request, position))
  end
  return record
end)
