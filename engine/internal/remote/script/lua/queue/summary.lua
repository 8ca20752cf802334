-- The summary is the field '' of the records hash. It has these fields of the queue table:
--   has_idle_worker   a claim found too few ready jobs, so new jobs need a notification
--   at_max_running    a claim hit MaxRunning, so a freed slot needs a notification
--   has_large_bodies  a body has exceeded MAX_SMALL_BODY_BYTES
--   has_bundles       a bundle has been stored
--   has_colliding_id  a caller has supplied an ID of the generated form, so generated IDs must be
--                     checked for conflicts and no more bundles are created
--   has_delayed_jobs  the index may contain delayed jobs
--   next_sequence     the counter for sort keys in the index
--   start_count       the attempts started under a rate limit
--   list_offsets      by priority, the sequence of the ready list's sentinel
--   ready_counts      by priority, the jobs in the ready list
--   state_counts      by state code, the running, completed and dead jobs
-- A queue with is_format_two also stores the counts of retained jobs in state_counts, and:
--   has_steps                a workflow step has been stored
--   has_results              a result has been stored
--   is_unnamed_group_at_max  the latest claim left the unnamed group at its MaxRunning
--   group_count              the named groups that have a stored state
--   grouped_running_count    the running jobs of named groups
--   bundle_watch_count       the watched jobs that were in a bundle; see extension.lua
--   unnamed_turns            for each priority, the time and the sequence of the unnamed group's turn
-- include: queue/format

-- Checks the types of a queue's keys, so that no command fails after the first write. Returns
-- false if the queue does not exist. Its eight keys exist together or not at all.
local function check_key_types(queue)
  local registry_type, base = call('TYPE', queue.registry_key).ok, queue.key_offset
  if registry_type ~= 'hash' and registry_type ~= 'none' then
    raise_corrupt(queue.registry_key, 'has type ' .. registry_type .. ', expected hash')
  end
  for i = 1, 8 do
    local actual, expected = call('TYPE', KEYS[base + i]).ok, i < 4 and 'hash' or i == 4 and 'zset' or 'list'
    if actual ~= expected then
      if i == 1 and call('EXISTS', unpack(KEYS, base + 1, base + 8)) == 0 then return false end
      raise_corrupt(KEYS[base + i], actual == 'none' and 'is missing' or 'has type ' .. actual .. ', expected ' .. expected)
    end
  end
  return true
end

local function check_counts(queue, fields, first, last, max_value)
  for i = first, last do
    local value = fields[i]
    if value % 1 ~= 0 or value < 0 or value > max_value then raise_corrupt(queue.records_key, 'has an invalid count in its summary') end
  end
end

local function decode_summary_extension(queue, encoded)
  local fields = { unpack_binary(SUMMARY_EXTENSION, encoded) }
  check_counts(queue, fields, 4, 16, 2 ^ 53)
  queue.is_format_two, queue.has_steps, queue.has_results = true, fields[1] == 1, fields[2] == 1
  queue.is_unnamed_group_at_max, queue.unnamed_turns = fields[3] == 1, { unpack(fields, 9, 16) }
  queue.group_count, queue.grouped_running_count, queue.bundle_watch_count = fields[4], fields[5], fields[6]
  queue.state_counts[RETAINED + COMPLETED], queue.state_counts[RETAINED + DEAD] = fields[7], fields[8]
end

-- Moves a loaded queue to format 2, with its next flush. Only Clear reverts that.
local function upgrade_format(queue)
  if not queue.is_format_two then decode_summary_extension(queue, string.rep('\0', SUMMARY_EXTENSION_SIZE)) end
end

-- Reads the summary into queue. Returns false if the queue does not exist.
local function load_queue(queue)
  if not check_key_types(queue) then return false end
  local stored = call('HGET', queue.records_key, '') or ''
  local version = byte(stored)
  if #stored ~= (version == 1 and SUMMARY_SIZE or version == 2 and SUMMARY_SIZE + SUMMARY_EXTENSION_SIZE) then
    raise_corrupt(queue.records_key, 'has a summary of ' .. #stored .. ' bytes in format ' .. (version or 0) ..
      ', expected ' .. SUMMARY_SIZE .. ' bytes in format 1 or ' .. SUMMARY_SIZE + SUMMARY_EXTENSION_SIZE .. ' in format 2')
  end
  local fields = { unpack_binary(SUMMARY, stored) }
  check_counts(queue, fields, 8, 20, 2 ^ 48)
  queue.stored_summary, queue.next_sequence, queue.start_count = stored, fields[8], fields[9]
  queue.has_idle_worker, queue.at_max_running, queue.has_large_bodies = fields[2] == 1, fields[3] == 1, fields[4] == 1
  queue.has_bundles, queue.has_colliding_id, queue.has_delayed_jobs = fields[5] == 1, fields[6] == 1, fields[7] == 1
  queue.list_offsets, queue.ready_counts = { unpack(fields, 10, 13) }, { unpack(fields, 14, 17) }
  queue.state_counts = { [RUNNING] = fields[18], [COMPLETED] = fields[19], [DEAD] = fields[20] }
  if version == 2 then decode_summary_extension(queue, sub(stored, SUMMARY_SIZE + 1)) end -- extended
  return true
end

local function encode_summary_extension(queue)
  return pack(SUMMARY_EXTENSION, queue.has_steps and 1 or 0, queue.has_results and 1 or 0, queue.is_unnamed_group_at_max and 1 or 0,
    queue.group_count, queue.grouped_running_count, queue.bundle_watch_count,
    queue.state_counts[RETAINED + COMPLETED], queue.state_counts[RETAINED + DEAD], unpack(queue.unnamed_turns))
end

local function encode_summary(queue)
  local offsets, ready_counts, state_counts = queue.list_offsets, queue.ready_counts, queue.state_counts
  local summary = pack(SUMMARY, 1,
    queue.has_idle_worker and 1 or 0, queue.at_max_running and 1 or 0, queue.has_large_bodies and 1 or 0,
    queue.has_bundles and 1 or 0, queue.has_colliding_id and 1 or 0, queue.has_delayed_jobs and 1 or 0,
    queue.next_sequence, queue.start_count, offsets[1], offsets[2], offsets[3], offsets[4],
    ready_counts[1], ready_counts[2], ready_counts[3], ready_counts[4],
    state_counts[RUNNING], state_counts[COMPLETED], state_counts[DEAD])
  if queue.is_format_two then return '\2' .. sub(summary, 2) .. encode_summary_extension(queue) end -- extended
  return summary
end
