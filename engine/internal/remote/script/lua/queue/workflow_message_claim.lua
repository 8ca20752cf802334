-- MessageClaim: acknowledges workflow messages, and claims those that are due.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the topic, the maximum count and the number of acknowledgments; their IDs; and for
-- each the message's content and the delay.
-- Reply: the time, and then an ID and a stored value for each message.
-- include: queue/dispatch
-- include: queue/summary
-- include: queue/workflow_messages

-- bollard.MessageLease.
local MESSAGE_LEASE = 5e6

local function acknowledge_messages(queue, topic, count, request, position)
  local contents, delays, ids = {}, {}
  ids, position = unpack_array('Hc0', count, request, position)
  local batch = load_messages(queue, topic, ids)
  for i = 1, count do
    local stored, content = batch.values[i]
    content, delays[i], position = unpack_binary('<c25d', request, position)
    if stored and sub(stored, SORT_KEY_SIZE + 1) == content then contents[i] = delays[i] > 0 and content end
  end
  write_messages(queue, batch, contents, 0, delays)
end

return for_each_queue(function(queue, request)
  local topic, max_count, ack_count, position = unpack_binary('<BHH', request)
  if not load_queue(queue) then return { now } end
  topic = STEP_TOPIC + topic
  if ack_count > 0 then acknowledge_messages(queue, topic, ack_count, request, position) end
  local batch, contents = load_indexed_messages(queue, topic, max_count > 0 and get_due_members(queue, topic, max_count) or {}), {}
  for i = 1, #batch.ids do contents[i] = sub(batch.values[i], SORT_KEY_SIZE + 1) end
  write_messages(queue, batch, contents, MESSAGE_LEASE)
  return encode_messages(batch)
end)
