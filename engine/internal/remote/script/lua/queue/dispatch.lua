-- Runs a script's handler for each queue of a call.
--
-- KEYS: nine per queue: records, bodies, marks, index, the four ready lists, and the registry.
-- ARGV: three per queue: its name, its channel and its request. Job bodies follow the last queue.
-- Reply: one item per queue: the handler's result, RETRY_LATER, or '!' and a corruption message.
-- include: queue/format

local RETRY_LATER = 1

-- Returns the table for the nth queue of the call, without reading any key.
local function new_queue(n)
  local base = (n - 1) * KEYS_PER_QUEUE
  return {
    name = ARGV[3 * n - 2], channel = ARGV[3 * n - 1], key_offset = base,
    records_key = KEYS[base + 1], bodies_key = KEYS[base + 2], dedup_key = KEYS[base + 3], index_key = KEYS[base + 4],
    list_keys = { unpack(KEYS, base + 5, base + 8) }, registry_key = KEYS[base + 9],
    -- The summary, which load_queue fills in. Naming the fields here sizes the table once.
    stored_summary = false, next_sequence = 0, start_count = 0,
    list_offsets = false, ready_counts = false, state_counts = false,
    has_idle_worker = false, at_max_running = false, has_large_bodies = false,
    has_bundles = false, has_colliding_id = false, has_delayed_jobs = false,
    -- The write buffer: arguments that flush_writes sends in one command each.
    record_sets = {}, body_sets = {}, job_deletes = false,
    index_adds = false, index_removes = false, list_pushes = false, new_chunks = false, chunk_removals = false,
    written_count = 0, wake_count = 0,
    is_format_two = false, has_steps = false, has_results = false, is_unnamed_group_at_max = false, -- extended
    group_count = 0, grouped_running_count = 0, bundle_watch_count = 0, unnamed_turns = false, -- extended
    field_sets = false, field_deletes = false, groups = {}, changed_groups = false, used_keys = {}, due_priorities = {}, -- extended
  }
end

-- Calls handle_request(queue, request) for each queue. Corrupt data fails only its own queue.
-- Any request can trigger extra work, such as promoting due jobs, so once the script has written
-- two batches of jobs, the remaining queues get RETRY_LATER and the client resends them.
local function for_each_queue(handle_request)
  local replies, written_count = {}, 0
  for n = 1, #KEYS / KEYS_PER_QUEUE do
    if written_count > 2 * MAX_BATCH_SIZE then
      replies[n] = RETRY_LATER
    else
      local queue = new_queue(n)
      local ok, reply = pcall(handle_request, queue, ARGV[3 * n])
      replies[n], written_count = ok and reply or '!' .. require_corrupt(reply), written_count + queue.written_count
    end
  end
  return replies
end
