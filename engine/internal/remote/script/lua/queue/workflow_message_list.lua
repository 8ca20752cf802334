-- MessageList: reads a page of workflow messages.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: the topic, and the due time and the ID of the message before the page.
-- Reply: the time, and then an ID and a stored value for each message.
-- include: queue/dispatch
-- include: queue/summary
-- include: queue/workflow_messages

return for_each_queue(function(queue, request)
  local topic, due_at, previous_id = unpack_binary('<BdHc0', request)
  if not load_queue(queue) then return { now } end
  topic = STEP_TOPIC + topic
  local min_bound = '(' .. pack(SORT_KEY, topic, due_at, 0) .. previous_id
  return encode_messages(load_indexed_messages(queue, topic, get_index_range(queue, min_bound, encode_range_bound(topic + 1, 0), MAX_BATCH_SIZE)))
end)
