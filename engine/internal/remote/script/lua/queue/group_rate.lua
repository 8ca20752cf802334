-- Limits the starts of each group. Each start has two index members until it stops counting:
--   GROUP_START, the group's name, the expiry time and a sequence
--   a sort key with the code GROUP_START_EXPIRY and the same time and sequence, and the name
-- include: queue/index
-- include: queue/buffers

-- The encoding of the empty name.
local UNNAMED_GROUP = '\0\0'

-- Deletes expired starts, up to more than one claim can add.
local function delete_expired_starts(queue)
  for _, member in ipairs(get_due_members(queue, GROUP_START_EXPIRY, 2 * MAX_BATCH_SIZE)) do
    remove_member(queue, member)
    remove_member(queue, GROUP_START .. sub(member, SORT_KEY_SIZE + 1) .. sub(member, 2, SORT_KEY_SIZE))
  end
end

-- Returns how many more jobs of a group may start now. claim.start_capacities caches that.
local function get_group_start_capacity(queue, claim, name)
  if claim.group_max_starts == 0 then return MAX_BATCH_SIZE end
  if not claim.start_capacities[name] then
    local start_count = call('ZLEXCOUNT', queue.index_key, '[' .. GROUP_START .. name .. pack('>I7', now + 1), '(' .. GROUP_START .. name .. '\255')
    claim.start_capacities[name] = claim.group_max_starts - start_count
  end
  return claim.start_capacities[name]
end

-- Returns when the oldest start of a group stops counting. One that is not stored is this claim's.
local function get_oldest_start_expiry(queue, claim, name)
  local prefix = GROUP_START .. name
  local member = get_members_with_prefix(queue, prefix, prefix .. pack('>I7', now + 1), '1')[1]
  local expires_at = member and unpack_binary('>I7', member, #prefix + 1) or math.huge
  return claim.started_groups[name] and math.min(expires_at, now + claim.group_period) or expires_at
end

-- Records starts of a group, after get_group_start_capacity has allowed them.
local function record_group_starts(queue, claim, name, start_count)
  if claim.group_max_starts == 0 then return end
  claim.start_capacities[name], claim.started_groups[name] = claim.start_capacities[name] - start_count, true
  for _ = 1, start_count do
    local sort_key = pack(SORT_KEY, GROUP_START_EXPIRY, now + claim.group_period, allocate_sequence(queue))
    add_member(queue, sort_key .. name)
    add_member(queue, GROUP_START .. name .. sub(sort_key, 2))
  end
end
