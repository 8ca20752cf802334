-- JobControl: applies an action to a job.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the action, the job's ID, and the Retain of a watch.
-- Reply: 'y', 'n' if the job's state does not allow the action, or '?' if there is no such job.
-- include: queue/dispatch
-- include: queue/dedup
-- include: queue/lookup
-- include: queue/transition

-- The values of bollard.JobAction.
local CANCEL, RETRY, DELETE, RUN_NOW, WATCH = 1, 2, 3, 4, 5

-- Cancels or deletes the job with the given ID, which is job or is in that bundle.
local function remove_job(queue, job, id)
  if job.step then on_step_delete(queue, job) end
  local rank_in_bundle = string.find(job.id_suffixes, sub(id, -1), 1, true)
  delete_job(queue, job, (rank_in_bundle or 1) - 1, 1)
  if pop_bundle_watch(queue, id) then publish(queue.channel, 'finished:' .. id) end
  delete_dedup_entry(queue, 'u' .. id)
end

return for_each_queue(function(queue, request)
  local action, id, retain = unpack_binary('<BHc0d', request)
  local job = load_queue(queue) and find_unpacked_job(queue, id)
  if not job then return '?' end
  if job.is_corrupt then raise_corrupt_job(queue) end

  if action == RETRY and is_dead(job) then
    job.attempt, job.ready_at = 0, now
    -- DELAYED puts it after the jobs that are already due.
    transition_job(queue, job, job.step and is_step_held(job) and BLOCKED or DELAYED, now)
  elseif action == CANCEL and not is_finished(job) or action == DELETE and is_finished(job) then
    remove_job(queue, job, id)
  elseif action == RUN_NOW and (is_ready(job) or is_delayed(job)) then
    if is_due_later(job) then transition_job(queue, job, DELAYED, now) end
  elseif action == WATCH and is_bundle(job) then
    watch_bundled_job(queue, id, retain)
  elseif action == WATCH and not is_finished(job) then
    if job.is_watched and job.retain >= retain then return 'y' end
    job.is_watched, job.retain = true, math.max(job.retain, retain)
    update_record(queue, job)
  else
    return 'n'
  end
  flush_writes(queue)
  return 'y'
end)
