-- Deletes the oldest finished jobs.
-- include: queue/transition

-- Twice the number of jobs that one script can finish, so that a backlog shrinks.
local MAX_TRIM_COUNT = 2 * MAX_BATCH_SIZE

-- Deletes up to count of the oldest jobs of a state that sort before max_bound, and flushes.
local function delete_oldest_jobs(queue, state, max_bound, count)
  for _, member in ipairs(get_chunk_range(queue, encode_range_bound(state, 0), max_bound, count)) do
    local ids, job_count = decode_chunk(queue, member)
    local has_bundle = type(ids) == 'string'
    local bundle = has_bundle and job_count > count and load_bundle(queue, member, ids)
    if bundle then
      delete_job(queue, bundle, 0, count)
    else
      -- The chunk has all that delete_job needs, so no record is read.
      local run_ids, n = has_bundle and { ids } or ids, 0
      if not has_bundle and (#ids ~= job_count or job_count > count) then
        run_ids = {}
        for i = 1, #ids do
          if ids[i] ~= '' and n < count then n, run_ids[n + 1] = n + 1, ids[i] end
        end
      end
      local whole_chunk = (has_bundle or job_count <= count) and member
      delete_job(queue, { ids = run_ids, state = state, sort_key = sub(member, 1, SORT_KEY_SIZE), whole_chunk = whole_chunk, id_suffixes = '' })
    end
    count = count - job_count
  end
  flush_writes(queue)
end

-- Deletes the oldest jobs of a state beyond max_count. A negative max_count keeps all.
local function trim_to_count(queue, state, max_count)
  local excess = queue.state_counts[state] - max_count
  if max_count >= 0 and excess > 0 then
    delete_oldest_jobs(queue, state, encode_range_bound(state + 1, 0), math.min(excess, MAX_TRIM_COUNT))
  end
end
