-- The idle list names the workers that most recently found too few jobs, so that a new job wakes
-- one of them rather than all. It is a registry field, because a worker may wait on a queue that
-- does not exist yet. Each entry is a claimer's source and an expiry time; the newest is last.
-- include: queue/format
-- include: common/publish

local IDLE_ENTRY_SIZE, MAX_IDLE_ENTRIES = 15, 32
-- bollard.IdleClaimerTTL.
local IDLE_TTL = 5e6

-- Removes a claimer from the idle list and, if is_idle, appends it again.
local function set_worker_idle(queue, source, is_idle)
  local field = 'i' .. queue.name
  local stored = call('HGET', queue.registry_key, field) or ''
  local entries = #stored % IDLE_ENTRY_SIZE == 0 and stored or ''
  local position = string.find(entries, source, 1, true)
  if position and position % IDLE_ENTRY_SIZE == 1 then entries = sub(entries, 1, position - 1) .. sub(entries, position + IDLE_ENTRY_SIZE) end
  if is_idle then
    entries = sub(entries .. pack('>c8I7', source, now + IDLE_TTL), -MAX_IDLE_ENTRIES * IDLE_ENTRY_SIZE)
  end
  if entries == stored then return end
  if entries == '' then call('HDEL', queue.registry_key, field) else call('HSET', queue.registry_key, field, entries) end
end

-- Wakes the count newest workers of the idle list, whose stored value is entries, and returns true.
-- If that would leave none, or one has expired, it wakes all workers and returns false.
--
-- 'changed' is published either way, for workers that predate the idle list. Current clients
-- ignore a 'changed' that directly follows a 'wake:' message.
local function wake_workers(registry_key, name, channel, entries, count)
  local first = entries and #entries - count * IDLE_ENTRY_SIZE + 1 or 0
  local is_targeted = first > 1 and first % IDLE_ENTRY_SIZE == 1 and unpack_binary('>I7', entries, first + 8) > now
  if is_targeted then
    call('HSET', registry_key, 'i' .. name, sub(entries, 1, first - 1))
    for position = first, #entries, IDLE_ENTRY_SIZE do
      local high, low = unpack_binary('>I4I4', entries, position)
      publish(channel, string.format('wake:%08x%08x', high, low))
    end
  elseif entries then
    call('HDEL', registry_key, 'i' .. name)
  end
  publish(channel, 'changed')
  return is_targeted
end
