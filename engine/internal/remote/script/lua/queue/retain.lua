-- Ends the Retain periods that have elapsed. Each has an index member: a sort key with the code
-- RETENTION_EXPIRY and the time at which it ends, and the sort key of the job's chunk.
-- include: queue/byte_window

-- Gives the jobs their ordinary state codes, applies the retention limits to their states, and flushes.
local function expire_retained_jobs(queue, max_completed_count, max_completed_bytes, max_dead_count)
  if queue.state_counts[RETAINED + COMPLETED] + queue.state_counts[RETAINED + DEAD] == 0 then return end
  local expiries, changed_states = get_due_members(queue, RETENTION_EXPIRY, MAX_TRIM_COUNT), {}
  for _, expiry in ipairs(expiries) do
    remove_member(queue, expiry)
    local sort_key = sub(expiry, SORT_KEY_SIZE + 1)
    local chunk, state = get_chunk(queue, sort_key), byte(sort_key) - RETAINED
    if chunk and (state == COMPLETED or state == DEAD) then
      local id = decode_chunk(queue, chunk)[1]
      local record = call('HGET', queue.records_key, id) or ''
      remove_chunk(queue, chunk)
      add_chunk(queue, string.char(state) .. sub(sort_key, 2), 1, { id })
      set_record(queue, id, string.char(state) .. sub(record, 2))
      changed_states[state] = true
    end
  end
  if not expiries[1] then return end
  flush_writes(queue)
  if changed_states[COMPLETED] then
    load_byte_window(queue, max_completed_bytes, max_completed_count)
    trim_completed_jobs(queue, max_completed_count)
  end
  if changed_states[DEAD] then trim_to_count(queue, DEAD, max_dead_count) end
end
