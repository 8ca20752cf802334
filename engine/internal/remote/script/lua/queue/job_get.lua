-- JobGet: reads a job.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the job's ID.
-- Reply: the time and, if the job exists, the ID, the record or nil, and the body of the job or
-- of its bundle. The job's result follows its record.
-- include: queue/dispatch
-- include: queue/lookup
-- include: queue/extension

return for_each_queue(function(queue, id)
  local job = load_queue(queue) and find_job(queue, id)
  if not job then return { now } end
  local body = call('HGET', queue.bodies_key, job.id)
  if job.is_corrupt or not is_body_valid(job, body) then raise_corrupt_job(queue) end
  return { now, job.id, job.record and job.record .. get_result(queue, job), body }
end)
