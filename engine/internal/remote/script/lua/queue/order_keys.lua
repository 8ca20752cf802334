-- Order keys and debounce keys. job.key is 'o' or 'd' and a name that is encoded like a group's.
--
-- Each unfinished job of a key has an index member: KEY_LIST, the key, job.key_sequence and the ID.
-- All but the first are BLOCKED. A key has no other state.
-- include: queue/job
-- include: queue/index
-- include: queue/buffers

local KEY_SEQUENCE_SIZE = 6

local function get_key_member(job) return pack('>c1c0I6c0', KEY_LIST, job.key, job.key_sequence, job.id) end

local function get_key_member_id(member, key) return sub(member, #key + KEY_SEQUENCE_SIZE + 2) end

-- Appends a job to its key, and returns whether the key already had a job. queue.used_keys has the
-- keys with buffered members. No script adds a job to a key after removing one from it.
local function append_to_key(queue, job)
  local is_used = queue.used_keys[job.key] or get_members_with_prefix(queue, KEY_LIST .. job.key, nil, '1')[1]
  queue.used_keys[job.key], job.key_sequence = true, allocate_sequence(queue)
  add_member(queue, get_key_member(job))
  return is_used
end

-- Removes a job from its key. If it was the first, it returns the next job, which has to be unblocked.
local function remove_from_key(queue, job)
  local member = get_key_member(job)
  remove_member(queue, member)
  if is_blocked(job) and not job.is_corrupt then return nil end
  local next_member = get_members_with_prefix(queue, KEY_LIST .. job.key, member, '1')[1]
  if not next_member then return nil end
  local id = get_key_member_id(next_member, job.key)
  local next_job = decode_job(id, call('HGET', queue.records_key, id))
  if next_job and is_blocked(next_job) then return next_job end
  return new_corrupt_job(queue, id, nil, BLOCKED, pack(SORT_KEY, BLOCKED, 0, (unpack_binary('>I6', next_member, #job.key + 2))))
end

-- Returns the ID of a key's last job, or nil.
local function get_last_job_id(queue, key)
  local prefix = KEY_LIST .. key
  local member = call('ZRANGE', queue.index_key, '(' .. prefix .. '\255', '(' .. prefix, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
  return member and get_key_member_id(member, key)
end
