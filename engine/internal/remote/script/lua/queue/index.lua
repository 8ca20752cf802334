-- Reads ranges of the index, the sorted set whose members start with a sort key.
-- include: queue/format

-- Returns the ZRANGE bound that separates a state code's members before timestamp from the others.
local function encode_range_bound(state_code, timestamp) return pack('>c1BI7', '(', state_code, timestamp) end

local function get_index_range(queue, min_bound, max_bound, limit)
  local members = call('ZRANGE', queue.index_key, min_bound, max_bound, 'BYLEX', 'LIMIT', '0', limit)
  for i = 1, #members do
    -- Only a member of the rate log has nothing after its sort key.
    if #members[i] < SORT_KEY_SIZE + (byte(members[i]) == RATE_LOG and 0 or 1) then
      raise_corrupt(queue.index_key, 'has a truncated member')
    end
  end
  return members
end

-- Returns up to limit members of a state code whose timestamps are not in the future.
local function get_due_members(queue, state_code, limit)
  return get_index_range(queue, encode_range_bound(state_code, 0), encode_range_bound(state_code, now + 1), limit)
end

-- Returns the earlier of two times, either of which may be absent.
local function min_time(a, b) return a and b and math.min(a, b) or a or b end

-- Returns the timestamp and the sequence of a state code's first member from min_timestamp on, or nil.
local function get_first_member(queue, state_code, min_timestamp)
  local member = get_index_range(queue, encode_range_bound(state_code, min_timestamp), encode_range_bound(state_code + 1, 0), '1')[1]
  if member then return select(2, unpack_binary(SORT_KEY, member)) end
end

local function count_due_members(queue, state_code)
  return call('ZLEXCOUNT', queue.index_key, encode_range_bound(state_code, 0), encode_range_bound(state_code, now + 1))
end

-- Returns up to limit members that start with prefix and follow the member after, if that is
-- given. No member has the byte 255 directly after a prefix.
local function get_members_with_prefix(queue, prefix, after, limit)
  return call('ZRANGE', queue.index_key, '(' .. (after or prefix), '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', '0', limit)
end

-- Returns the next sequence for a member that is not a chunk.
local function allocate_sequence(queue)
  queue.next_sequence = queue.next_sequence + 1
  return queue.next_sequence
end

-- Returns what follows the sort key in each member.
local function get_member_ids(members)
  local ids = {}
  for i = 1, #members do ids[i] = sub(members[i], SORT_KEY_SIZE + 1) end
  return ids
end
