-- WorkflowUpdate: merges the statuses of steps into a workflow's record.
--
-- KEYS, reply: see record.lua.
-- ARGV: for each key, a byte that is 1 if the graph is needed, and an UPDATE for each step in
-- ascending order: its index, outcome and version.
-- include: workflow/save_record

local UPDATE, UPDATE_SIZE = '<dBd', 17
-- Values of bollard.StepOutcome. COMPLETED and those above it are final.
local DEAD, COMPLETED, CANCELED = 1, 2, 4

return for_each_record(function(key, request)
  local record = load_record(key, string.byte(request) == 1)
  if not record[1] then return record end
  local _, revision, unfinished_count, created_at = struct.unpack(HEADER, record[1])
  local outcomes, segments, copied_length, version_fields = record[2], {}, 0, {}
  for position = 2, #request, UPDATE_SIZE do
    local index, outcome, version = struct.unpack(UPDATE, request, position)
    local previous, is_final = string.byte(outcomes, index + 1), outcome >= COMPLETED
    if previous and previous < COMPLETED and (is_final or version > (tonumber(call('HGET', key, index)) or 0)) then
      if is_final then
        unfinished_count = unfinished_count - 1
      else
        local n = #version_fields
        version_fields[n + 1], version_fields[n + 2] = index, version
      end
      if outcome ~= previous and (previous == DEAD or outcome == DEAD or outcome == CANCELED) then revision = revision + 1 end
      segments[#segments + 1], copied_length = string.sub(outcomes, copied_length + 1, index) .. string.char(outcome), index + 1
    end
  end
  if segments[1] then
    record[2] = table.concat(segments) .. string.sub(outcomes, copied_length + 1)
    save_record(key, record, revision, unfinished_count, created_at, unpack(version_fields))
  end
  return record
end)
