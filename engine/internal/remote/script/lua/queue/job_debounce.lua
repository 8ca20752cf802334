-- JobDebounce: stores a job, or merges it into the pending job of its key.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the key, and a request of job_add.lua for one job with that key.
-- Reply: the reply of job_add.lua, followed by the ID of the key's last job, if it has one.
-- include: queue/add_general

return for_each_queue(function(queue, request)
  local key, position = unpack_binary('<Hc0', request)
  local reply = add_jobs(queue, sub(request, position))
  return reply .. (get_last_job_id(queue, key) or '')
end)
