-- Leases jobs round-robin from the groups, as bollard.JobGroupLimits describes.
--
-- A cursor reads one subqueue during a claim. It has the group, a page of the subqueue's members,
-- and the index in that page of the first job.
-- include: queue/claim_ready
-- include: queue/group_rate

-- What a visit to a group at its limit adds to claim.entry_count, so that a claim makes at most two batches of them.
local THROTTLED_VISIT_COST = MAX_ENTRY_COUNT / MAX_BATCH_SIZE / 2

-- Returns how many more jobs of the unnamed group may run. claim.unnamed_running_count has those that do.
local function get_unnamed_running_capacity(claim)
  return claim.group_max_running == 0 and MAX_BATCH_SIZE or claim.group_max_running - claim.unnamed_running_count
end

-- Leases up to max_count jobs of the unnamed group. Returns whether it leased any.
local function visit_unnamed_group(queue, claim, priority, max_count)
  if queue.ready_counts[priority] == 0 and not queue.has_delayed_jobs then return false end
  local max_jobs, old_count = claim.max_jobs, claim.job_count
  max_count = math.min(max_count, max_jobs - old_count, get_unnamed_running_capacity(claim), get_group_start_capacity(queue, claim, UNNAMED_GROUP))
  if max_count <= 0 then return false end
  claim.max_jobs = old_count + max_count
  claim_from_list(queue, claim, priority)
  claim.max_jobs = max_jobs
  local job_count = claim.job_count - old_count
  if job_count == 0 then return false end
  claim.unnamed_running_count = claim.unnamed_running_count + job_count
  queue.unnamed_turns[2 * priority - 1], queue.unnamed_turns[2 * priority] = now, allocate_sequence(queue)
  record_group_starts(queue, claim, UNNAMED_GROUP, job_count)
  if queue.has_bundles and not is_claim_full(claim) then flush_writes(queue) end -- the next visit may read the rest of a split bundle
  return true
end

-- Suspends or postpones a subqueue if its group is at a limit, and returns whether it is.
local function throttle_subqueue(queue, claim, group, priority)
  local is_at_max_running = claim.group_max_running > 0 and group.running_count >= claim.group_max_running
  if not is_at_max_running and get_group_start_capacity(queue, claim, group.name) > 0 then return false end
  local first_timestamp = get_first_timestamp(group, priority)
  if is_at_max_running then
    set_subqueue(queue, group, priority, pack(SUBQUEUE_STATE, SUSPENDED, 0, 0, first_timestamp))
  else
    set_turn(queue, group, priority, get_oldest_start_expiry(queue, claim, group.name), first_timestamp)
  end
  claim.entry_count = claim.entry_count + THROTTLED_VISIT_COST
  return true
end

-- Returns the index members of a subqueue's first two jobs, and advances the cursor past the first.
-- It reads page_size more members when it needs to.
local function advance_cursor(queue, cursor, priority, page_size)
  local member = cursor.members and cursor.members[cursor.index]
  if not (member and cursor.members[cursor.index + 1]) then
    local prefix = get_subqueue_prefix(cursor.group.name, priority)
    cursor.members = get_members_with_prefix(queue, prefix, member, member and page_size or page_size + 1)
    cursor.index, member = member and 0 or 1, member or cursor.members[1]
  end
  cursor.index = cursor.index + 1
  return member, cursor.members[cursor.index]
end

-- Takes a subqueue's turn. Returns whether its next turn is also due.
local function visit_subqueue(queue, claim, cursor, priority, page_size)
  local group = cursor.group
  if throttle_subqueue(queue, claim, group, priority) then return false end
  local member, next_member = advance_cursor(queue, cursor, priority, page_size)
  if not member then raise_corrupt(queue.index_key, 'has a turn for a group without jobs') end
  local id_position = #group.name + SORT_KEY_SIZE + 2
  local sort_key, id = sub(member, id_position - SORT_KEY_SIZE, id_position - 1), sub(member, id_position)
  local job, body = decode_job(id, call('HGET', queue.records_key, id)), call('HGET', queue.bodies_key, id)
  if not (job and body and job.sort_key == sort_key) then
    job = new_corrupt_job(queue, id, priority, DELAYED, sort_key)
    job.group = group.name
    quarantine_job(queue, job)
    return false
  end

  local reply, n = claim.reply, #claim.entries + 1
  claim.entries[n], claim.body_bytes = id, claim.body_bytes + #body
  reply[3 * n - 1], reply[3 * n], reply[3 * n + 1] = id, lease_job(queue, claim, job), body
  record_group_starts(queue, claim, group.name, 1)
  if not next_member then
    set_subqueue(queue, group, priority, '')
    return false
  end
  local first_timestamp = get_member_timestamp(next_member, group.name)
  set_turn(queue, group, priority, first_timestamp > now and first_timestamp or now, first_timestamp)
  return first_timestamp <= now
end

-- Reports whether the claim is over. Quarantining a job with a group or a key changes subqueues
-- without their cursors, so that also ends it.
local function is_claim_over(queue, claim)
  if queue.has_corrupt_job then claim.entry_count = MAX_ENTRY_COUNT end
  return is_claim_full(claim)
end

-- Visits each subqueue whose stored turn is due. Returns the cursors of those whose next turn is
-- also due, in order, with true for the unnamed group.
local function visit_stored_turns(queue, claim, priority)
  local code, cursors, is_unnamed_pending = TURN + priority, {}, true
  local unnamed_at, unnamed_sequence = queue.unnamed_turns[2 * priority - 1], queue.unnamed_turns[2 * priority]
  local min_bound, max_bound = encode_range_bound(code, 0), '(' .. pack(SORT_KEY, code, now, queue.next_sequence + 1)
  repeat
    local limit = math.min(claim.max_jobs - claim.job_count + claim.entry_count, MAX_BATCH_SIZE)
    local turns = get_index_range(queue, min_bound, max_bound, limit)
    local page_size = turns[1] and math.ceil((claim.max_jobs - claim.job_count) / #turns)
    for _, turn in ipairs(turns) do
      if is_unnamed_pending then
        local _, turn_at, sequence = unpack_binary(SORT_KEY, turn)
        is_unnamed_pending = turn_at < unnamed_at or turn_at == unnamed_at and sequence < unnamed_sequence
        if not is_unnamed_pending and visit_unnamed_group(queue, claim, priority, 1) then cursors[#cursors + 1] = true end
        if is_claim_over(queue, claim) then return cursors end
      end
      local cursor = { group = load_group(queue, sub(turn, SORT_KEY_SIZE + 1)), members = false, index = 0 }
      if get_turn_member(cursor.group, priority) ~= turn then raise_corrupt(queue.index_key, 'has a turn that its group lacks') end
      if visit_subqueue(queue, claim, cursor, priority, page_size) then cursors[#cursors + 1] = cursor end
      if is_claim_over(queue, claim) then return cursors end
    end
    min_bound = turns[limit] and '(' .. turns[limit]
  until not min_bound
  if is_unnamed_pending and visit_unnamed_group(queue, claim, priority, cursors[1] and 1 or MAX_BATCH_SIZE) then cursors[#cursors + 1] = true end
  return cursors
end

-- Leases the jobs of one priority, until they run out or the claim is full.
local function claim_round_robin(queue, claim, priority)
  local cursors, i = queue.group_count > 0 and visit_stored_turns(queue, claim, priority) or { true }, 1
  while cursors[i] and not is_claim_over(queue, claim) do
    local cursor, page_size = cursors[i], math.ceil((claim.max_jobs - claim.job_count) / (#cursors - i + 1))
    if cursor == true then
      if visit_unnamed_group(queue, claim, priority, i < #cursors and 1 or MAX_BATCH_SIZE) and i < #cursors then cursors[#cursors + 1] = true end
    elseif visit_subqueue(queue, claim, cursor, priority, page_size) then
      cursors[#cursors + 1] = cursor
    end
    i = i + 1
  end
end

-- Returns when a group may next have a job to start, or nil. due_at is when the unnamed group's
-- first delayed job is due, or nil. It flushes.
local function get_next_turn_time(queue, claim, due_at)
  flush_writes(queue)
  if queue.is_unnamed_group_at_max then
    due_at = nil
  elseif get_group_start_capacity(queue, claim, UNNAMED_GROUP) <= 0 then
    due_at = get_oldest_start_expiry(queue, claim, UNNAMED_GROUP)
  end
  for priority = 1, queue.group_count > 0 and MAX_PRIORITY or 0 do due_at = min_time(due_at, get_first_member(queue, TURN + priority, 0)) end
  return due_at
end
