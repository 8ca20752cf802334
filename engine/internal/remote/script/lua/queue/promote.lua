-- include: queue/transition

-- Moves up to limit due jobs of one priority to their ready list, and flushes. Returns whether
-- more may be due.
local function promote_due_jobs(queue, priority, limit)
  if not queue.has_delayed_jobs then return false end
  local members = get_due_members(queue, priority, limit)
  if not members[1] then return false end
  local ids = get_member_ids(members)
  local records = call('HMGET', queue.records_key, unpack(ids))
  for i, id in ipairs(ids) do
    local job, sort_key = decode_job(id, records[i]), sub(members[i], 1, SORT_KEY_SIZE)
    if job and job.sort_key == sort_key and not is_bundle(job) then
      transition_job(queue, job, READY)
    else
      quarantine_job(queue, new_corrupt_job(queue, id, priority, DELAYED, sort_key))
    end
  end
  flush_writes(queue)
  return #ids == limit
end
