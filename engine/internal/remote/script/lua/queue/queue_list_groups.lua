-- QueueListGroups: reads a page of the named groups or of the order keys.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: 1 for order keys, the maximum count, and the encoded name that precedes the page.
-- Reply: 1 if more follow, and then for each its encoded name, its unfinished jobs, its running
-- jobs and its oldest age.
-- include: queue/dispatch
-- include: queue/summary
-- include: queue/groups
-- include: queue/order_keys

-- Each describe_* function takes a name and its first index member. It returns the number of
-- running jobs, and when the oldest job was enqueued.

local function describe_group(queue, name, member)
  return load_group(queue, name).running_count, (unpack_binary('>I7', member, #name + 2))
end

local function describe_order_key(queue, name, member)
  local id = get_key_member_id(member, 'o' .. name)
  local job = decode_job(id, call('HGET', queue.records_key, id))
  return job and is_running(job) and 1 or 0, job and job.enqueued_at or now
end

return for_each_queue(function(queue, request)
  local reply = { 0 }
  if not load_queue(queue) then return reply end
  local lists_keys, limit, name = unpack_binary('<BdHc0', request)
  local prefix, describe = GROUP_JOBS, describe_group
  if lists_keys == 1 then prefix, describe = KEY_LIST .. 'o', describe_order_key end
  -- A name may start with any byte, so the range ends at the next prefix.
  local max_bound = '(' .. sub(prefix, 1, -2) .. string.char(byte(prefix, -1) + 1)
  while true do
    local member = call('ZRANGE', queue.index_key, '(' .. prefix .. name .. '\255', max_bound, 'BYLEX', 'LIMIT', '0', '1')[1]
    if not member then return reply end
    local n = #reply
    if n > 4 * (limit - 1) + 1 then
      reply[1] = 1
      return reply
    end
    local _, name_end = string.find(member, '\0\0', #prefix + 1, true)
    if not name_end or #member < name_end + 7 then raise_corrupt(queue.index_key, 'has a truncated member') end
    name = sub(member, #prefix + 1, name_end)
    local running_count, enqueued_at = describe(queue, name, member)
    local job_count = call('ZLEXCOUNT', queue.index_key, '(' .. prefix .. name, '(' .. prefix .. name .. '\255')
    reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = name, job_count, running_count, math.max(now - enqueued_at, 0)
  end
end)
