-- The general path of job_add.lua, which handles any request.
-- include: queue/add_request
-- include: queue/dispatch
-- include: queue/create
-- include: queue/registry
-- include: queue/promote
-- include: queue/id_reuse

-- Decodes OPTIONS. The result has a job table that the jobs with these options reuse in turn.
local function decode_options(queue, batch, encoded)
  local priority, max_attempts, delay, not_before, unique_for, schedule, last_run_at, next_run_at, group, key, retain, max_delay =
    unpack_binary(OPTIONS, encoded)
  local job = new_job('', priority, max_attempts)
  job.group, job.key, job.retain = group ~= '' and group, key ~= '' and key, retain -- extended
  -- A new job must not overtake the jobs of its priority that are already due. If more are due
  -- than one script promotes, it waits behind them as a delayed job.
  if batch.has_due_jobs[priority] == nil then batch.has_due_jobs[priority] = promote_due_jobs(queue, priority, MAX_BATCH_SIZE) end
  local ready_at = math.max(now + delay, not_before)
  return {
    job = job, state = ready_at == now and not batch.has_due_jobs[priority] and READY or DELAYED,
    is_debounced = sub(key, 1, 1) == 'd', max_delay = max_delay, -- extended
    ready_at = ready_at, unique_for = unique_for, schedule = schedule, last_run_at = last_run_at, next_run_at = next_run_at,
  }
end

local function store_job(queue, batch, options, id, id_suffixes, body)
  local job = options.job
  job.id, job.id_suffixes, job.body, batch.added_ids[id] = id, id_suffixes, body, true
  transition_job(queue, job, options.state, options.ready_at)
end

-- Gives body and the Retain to the pending job of a debounce key, and delays it. Returns false if there is none.
local function merge_into_pending_job(queue, options, body)
  local id = get_last_job_id(queue, options.job.key)
  local job = id and decode_job(id, call('HGET', queue.records_key, id))
  if not job or job.started_at > 0 then return false end
  set_body(queue, id, body)
  local ready_at = math.max(math.min(options.ready_at, job.enqueued_at + options.max_delay), now)
  job.retain, job.ready_at = math.max(job.retain, options.job.retain), is_blocked(job) and ready_at or job.ready_at
  if is_due_later(job) then transition_job(queue, job, DELAYED, ready_at) else update_record(queue, job) end
  return true
end

-- Stores one job after checking its nonce, schedule and ID, and returns its reply character.
local function check_and_store_job(queue, batch, row, id_suffix, id, body, may_exist)
  local options, mask = row.options, bit.band(row.mask, 2 ^ tonumber(id_suffix, 32))
  row.mask = bit.bxor(row.mask, mask) -- the nonce is recorded only if the job is stored
  if has_nonce(row.block, row.word_index, mask) then return 'y' end
  if options.schedule ~= '' then
    local field = get_schedule_field(queue, LAST_RUN_PREFIX, options.schedule)
    if call('HGET', queue.registry_key, field) ~= pack('<d', options.last_run_at) then return 'n' end
    call('HSET', queue.registry_key, field, pack('<d', options.next_run_at))
  end
  if options.is_debounced and merge_into_pending_job(queue, options, body) then -- extended
    record_nonces(row.block, row.word_index, mask) -- extended
    return 'y' -- extended
  end -- extended
  if batch.added_ids[id] or batch.has_reservations and get_dedup_entry(queue, 'u' .. id) then return 'n' end
  if may_exist or batch.may_be_bundled then
    local result, has_new_fields = free_job_id(queue, id)
    if result ~= 'y' then return result end
    if has_new_fields then batch.existing = call('HMGET', queue.bodies_key, unpack(batch.ids)) end
  end
  record_nonces(row.block, row.word_index, mask)
  store_job(queue, batch, options, id, '', body)
  if options.unique_for > 0 then
    reserve_id(queue, id, now + options.unique_for)
    batch.has_reservations = true
  end
  return 'y'
end

-- Stores a row's entries, the first of which has index first, and sets their replies.
local function store_row(queue, batch, row, first)
  local options, id_suffixes, replies = row.options, row.id_suffixes, batch.replies
  local is_new = not has_nonce(row.block, row.word_index, row.mask)
  batch.may_be_bundled = batch.has_colliding_id and queue.has_bundles
  if row.entry_count == #id_suffixes then
    local needs_checks = not is_new or batch.has_reservations or options.unique_for > 0 or options.schedule ~= '' or batch.may_be_bundled
    needs_checks = needs_checks or options.is_debounced -- extended
    local ids, added_ids, body_offset, job = batch.ids, batch.added_ids, batch.body_offset, options.job
    job.id_suffixes = ''
    for i = first, first + row.entry_count - 1 do
      local id, body, exists = ids[i], ARGV[body_offset + i], batch.existing[i]
      if needs_checks or exists or added_ids[id] then
        replies[i] = check_and_store_job(queue, batch, row, sub(id_suffixes, i - first + 1, i - first + 1), id, body, exists)
      else
        replies[i], added_ids[id], job.id, job.body = 'y', true, id, body
        transition_job(queue, job, options.state, options.ready_at)
      end
    end
  elseif is_new and options.state == READY and not queue.has_colliding_id and not batch.existing[first] and can_batch_jobs(queue) then
    replies[first], queue.has_bundles = string.rep('y', #id_suffixes), true
    store_job(queue, batch, options, batch.ids[first], id_suffixes, ARGV[batch.body_offset + first])
  else -- the entry is a bundle that has to be stored as separate jobs
    local bodies, results = get_bundled_bodies(id_suffixes, ARGV[batch.body_offset + first]), {}
    for i, id in ipairs(get_bundled_ids(batch.ids[first], id_suffixes)) do
      results[i] = check_and_store_job(queue, batch, row, sub(id_suffixes, i, i), id, bodies[i], call('HEXISTS', queue.bodies_key, id) == 1)
    end
    replies[first] = table.concat(results)
  end
  record_nonces(row.block, row.word_index, row.mask)
end

-- Handles a request of job_add.lua, and returns its reply.
local function add_jobs(queue, request)
  load_or_create_queue(queue)
  local _, entry_count, body_offset, max_body_size, has_colliding_id, field_count, position = unpack_binary(HEADER, request)
  local fields, ids
  fields, position = unpack_array('Hc0', field_count, request, position)
  ids, position = unpack_array('Hc0', entry_count, request, position)
  queue.has_large_bodies = queue.has_large_bodies or max_body_size > MAX_SMALL_BODY_BYTES
  queue.has_colliding_id = queue.has_colliding_id or has_colliding_id == 1
  local batch = {
    ids = ids, body_offset = body_offset, has_colliding_id = has_colliding_id == 1, may_be_bundled = false,
    existing = call('HMGET', queue.bodies_key, unpack(ids)), added_ids = {}, has_due_jobs = {}, replies = {},
    -- Most queues have no reservations, and then no job needs a lookup for one.
    has_reservations = call('HEXISTS', queue.dedup_key, 'holds') == 1,
  }
  local blocks, first, options = {}, 1, nil
  while first <= entry_count do
    local id_suffixes, row_entry_count, field_index, word_index, mask, encoded_options, next_position = unpack_binary(ROW, request, position)
    if encoded_options ~= '' then options = decode_options(queue, batch, encoded_options) end
    store_row(queue, batch, {
      options = options, id_suffixes = id_suffixes, entry_count = row_entry_count,
      block = load_nonce_block(queue, blocks, fields[field_index]), word_index = word_index, mask = mask,
    }, first)
    first, position = first + row_entry_count, next_position
  end
  flush_writes(queue)
  save_nonce_blocks(queue, blocks)
  if queue.has_new_dedup_expiry then delete_expired_entries(queue) end
  return table.concat(batch.replies)
end
