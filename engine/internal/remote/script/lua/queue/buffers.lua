-- Writes are buffered in the queue table, so that each key gets one command per flush_writes. Reads
-- do not see buffered writes: flush before loading a job that the script has already changed.

-- Appends values to a buffer of queue that is false while it is empty. It may keep values as the
-- buffer, so the caller must not pass one table to two buffers.
local function append_to_buffer(queue, buffer_name, values)
  local buffer = queue[buffer_name]
  if buffer then
    local n = #buffer
    for i = 1, #values do buffer[n + i] = values[i] end
  else
    queue[buffer_name] = values
  end
end

local function set_record(queue, id, record)
  local arguments = queue.record_sets
  local n = #arguments
  arguments[n + 1], arguments[n + 2] = id, record
end

local function set_body(queue, id, body)
  local arguments = queue.body_sets
  local n = #arguments
  arguments[n + 1], arguments[n + 2] = id, body
end

local function add_member(queue, member)
  local arguments = queue.index_adds or {}
  local n = #arguments
  queue.index_adds, arguments[n + 1], arguments[n + 2] = arguments, '0', member
end

local function remove_member(queue, member)
  local arguments = queue.index_removes or {}
  queue.index_removes, arguments[#arguments + 1] = arguments, member
end

-- set_field and delete_field change the fields of the marks hash that do not expire.
local function set_field(queue, field, value)
  local arguments = queue.field_sets or {}
  local n = #arguments
  queue.field_sets, arguments[n + 1], arguments[n + 2] = arguments, field, value
end

local function delete_field(queue, field)
  local arguments = queue.field_deletes or {}
  queue.field_deletes, arguments[#arguments + 1] = arguments, field
end
