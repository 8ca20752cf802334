-- JobExtend: makes leases last for at least a duration from now, and stores progress.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: for each lease, the job's ID, the token, the duration, and the progress (done and
-- total, which are negative if there is none).
-- Reply: a character per lease: 'y' if it is held, otherwise 'n'.
-- include: queue/dispatch
-- include: queue/lookup
-- include: queue/transition

return for_each_queue(function(queue, request)
  local exists, replies, changed_ids, position = load_queue(queue), {}, {}, 1
  while position <= #request do
    local id, token, duration, done, total, next_position = unpack_binary('<Hc0c16ddd', request, position)
    if changed_ids[id] then flush_writes(queue) end
    local job = exists and find_unpacked_job(queue, id)
    local is_held = job and is_leased_to(job, token)
    if is_held and done >= 0 then job.done, job.total = done, total end
    if is_held and duration > 0 and now + duration > job.timestamp then
      transition_job(queue, job, RUNNING, now + duration)
      changed_ids[id] = true
    elseif is_held and done >= 0 then
      update_record(queue, job)
      changed_ids[id] = true
    end
    replies[#replies + 1], position = is_held and 'y' or 'n', next_position
  end
  if next(changed_ids) then flush_writes(queue) end
  return table.concat(replies)
end)
