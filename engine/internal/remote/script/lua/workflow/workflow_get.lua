-- WorkflowGet: reads a workflow's record.
--
-- KEYS, reply: see record.lua.
-- ARGV: for each key, a byte that is 1 if the graph is needed.
-- include: workflow/record

return for_each_record(function(key, request) return load_record(key, request == '\1') end)
