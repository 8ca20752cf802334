-- Named groups. bollard.JobGroupLimits defines subqueues and turns.
--
-- Scripts get a name encoded so that none is a prefix of another. A group has these index members:
--   GROUP_JOBS, name, time enqueued, ID  each unfinished job, for QueueListGroups
--   SUBQUEUE, name, sort key, ID         each ready or delayed job
--   a sort key with the code TURN, name  each subqueue that is not suspended
-- While it has a subqueue or a running job, the field 'g' and its name of the marks hash has its
-- state: running_count and, by priority, a subqueue or ''. A subqueue is its turn's sort key and
-- its first job's timestamp.
-- include: queue/job
-- include: queue/index
-- include: queue/buffers

local GROUP_STATE, SUBQUEUE_STATE = '>I6Bc0Bc0Bc0Bc0', '>BI7I6I7'
-- The code of a suspended subqueue's turn.
local SUSPENDED = 0
-- The timestamp of the jobs that are requeued at the front, whose sequences count down from
-- MAX_SEQUENCE. It is above every timestamp of a cursor in a ready list.
local FRONT_TIMESTAMP, MAX_SEQUENCE = 256, 2 ^ 47

-- Returns a group's state, which stays cached. Index MAX_PRIORITY + p says whether the subqueue of
-- priority p has changed since the last flush.
local function load_group(queue, name)
  local group = queue.groups[name]
  if group then return group end
  local stored = call('HGET', queue.dedup_key, 'g' .. name)
  local ok, running_count, low, normal, high, critical = pcall(unpack_binary, GROUP_STATE, stored or '\0\0\0\0\0\0\0\0\0\0')
  if not ok then raise_corrupt(queue.dedup_key, 'has a malformed group') end
  group = {
    low, normal, high, critical, false, false, false, false,
    name = name, running_count = running_count, is_stored = stored and true, is_changed = false,
  }
  queue.groups[name] = group
  return group
end

local function mark_group_changed(queue, group)
  if group.is_changed then return end
  local groups = queue.changed_groups or {}
  queue.changed_groups, groups[#groups + 1], group.is_changed = groups, group, true
end

-- Returns the index member of a subqueue's turn, or nil if it has none.
local function get_turn_member(group, priority)
  return byte(group[priority]) == TURN + priority and sub(group[priority], 1, SORT_KEY_SIZE) .. group.name or nil
end

-- Replaces a subqueue's state. Its turn may change often before a flush, which stores the last one.
local function set_subqueue(queue, group, priority, subqueue)
  local stored_turn = not group[MAX_PRIORITY + priority] and get_turn_member(group, priority)
  if stored_turn then remove_member(queue, stored_turn) end
  group[priority], group[MAX_PRIORITY + priority] = subqueue, true
  mark_group_changed(queue, group)
end

-- Gives a subqueue a turn, after the others with that time.
local function set_turn(queue, group, priority, turn_at, first_timestamp)
  set_subqueue(queue, group, priority, pack(SUBQUEUE_STATE, TURN + priority, turn_at, allocate_sequence(queue), first_timestamp))
end

local function flush_groups(queue)
  for _, group in ipairs(queue.changed_groups) do
    for priority = 1, MAX_PRIORITY do
      if group[MAX_PRIORITY + priority] then
        local turn = get_turn_member(group, priority)
        if turn then add_member(queue, turn) end
        group[MAX_PRIORITY + priority] = false
      end
    end
    local low, normal, high, critical = group[1], group[2], group[3], group[4]
    local is_used = group.running_count + #low + #normal + #high + #critical > 0
    if is_used then
      set_field(queue, 'g' .. group.name, pack(GROUP_STATE, group.running_count, #low, low, #normal, normal, #high, high, #critical, critical))
    else
      delete_field(queue, 'g' .. group.name)
    end
    queue.group_count = math.max(queue.group_count + (is_used and 1 or 0) - (group.is_stored and 1 or 0), 0)
    group.is_stored, group.is_changed = is_used, false
  end
  queue.changed_groups = false
end

-- Records that a subqueue's first job now has first_timestamp, or that there is none if that is
-- nil. Returns whether that rescheduled the subqueue.
local function set_first_job(queue, group, priority, first_timestamp)
  local subqueue = group[priority]
  if not first_timestamp then
    set_subqueue(queue, group, priority, '')
    return false
  end
  if subqueue ~= '' then
    local code, turn_at = unpack_binary(SUBQUEUE_STATE, subqueue)
    if code == SUSPENDED or turn_at <= now and first_timestamp <= now then
      set_subqueue(queue, group, priority, sub(subqueue, 1, SORT_KEY_SIZE) .. pack('>I7', first_timestamp))
      return false
    end
  end
  set_turn(queue, group, priority, math.max(now, first_timestamp), first_timestamp)
  return true
end

local function get_subqueue_prefix(name, priority) return SUBQUEUE .. name .. string.char(GROUPED + priority) end

-- Returns the timestamp of a subqueue's first job.
local function get_first_timestamp(group, priority) return (unpack_binary('>I7', group[priority], SORT_KEY_SIZE + 1)) end

-- Returns the timestamp of a subqueue member of the named group.
local function get_member_timestamp(member, name) return (unpack_binary('>I7', member, #name + 3)) end

-- Updates a job's subqueue, and wakes a worker if it can use that. If is_leaving, the job leaves its
-- stored position other than by a claim. If new_timestamp is not nil, it gets a position with that.
local function update_subqueue(queue, job, is_leaving, new_timestamp)
  local group, priority = load_group(queue, job.group), job.priority
  local first_timestamp = group[priority] ~= '' and get_first_timestamp(group, priority) or nil
  local has_new_first_job = false
  if is_leaving then
    local members = get_members_with_prefix(queue, get_subqueue_prefix(job.group, priority), nil, '2')
    has_new_first_job = members[1] == SUBQUEUE .. job.group .. job.sort_key .. job.id
    if has_new_first_job then first_timestamp = members[2] and get_member_timestamp(members[2], job.group) end
  end
  if new_timestamp and (not first_timestamp or new_timestamp < first_timestamp or new_timestamp == FRONT_TIMESTAMP) then
    has_new_first_job, first_timestamp = true, new_timestamp
  end
  local is_rescheduled = has_new_first_job and set_first_job(queue, group, priority, first_timestamp)
  if not queue.has_idle_worker then return end
  local has_due_turn = byte(group[priority]) == TURN + priority and unpack_binary('>I7', group[priority], 2) <= now
  if is_rescheduled or has_due_turn and new_timestamp and new_timestamp <= now then queue.wake_count = queue.wake_count + 1 end
end

-- Adds a job to its subqueue as transition_job describes, and returns its sort key.
local function add_to_subqueue(queue, job, state, timestamp)
  local sequence = allocate_sequence(queue)
  if state == READY and is_running(job) then
    timestamp, sequence = FRONT_TIMESTAMP, MAX_SEQUENCE - sequence
  else
    timestamp = state == READY and now or timestamp
    job.ready_at = timestamp
  end
  update_subqueue(queue, job, is_delayed(job), timestamp)
  local sort_key = pack(SORT_KEY, GROUPED + job.priority, timestamp, sequence)
  add_member(queue, SUBQUEUE .. job.group .. sort_key .. job.id)
  return sort_key
end

local function get_group_job_member(job) return pack('>c1c0I7c0', GROUP_JOBS, job.group, job.enqueued_at, job.id) end

-- Counts a job that starts (change is 1) or stops running (-1). A stop reschedules the suspended subqueues.
local function count_running_job(queue, job, change)
  local group = load_group(queue, job.group)
  group.running_count = math.max(group.running_count + change, 0)
  queue.grouped_running_count = math.max(queue.grouped_running_count + change, 0)
  mark_group_changed(queue, group)
  if change > 0 then return end
  for priority = 1, MAX_PRIORITY do
    if group[priority] ~= '' and byte(group[priority]) == SUSPENDED then
      local first_timestamp = get_first_timestamp(group, priority)
      set_turn(queue, group, priority, math.max(now, first_timestamp), first_timestamp)
      if queue.has_idle_worker then queue.wake_count = queue.wake_count + 1 end
    end
  end
end
