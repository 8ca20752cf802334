-- A queue's workflow messages. Each is a field of the marks hash, 'w', its topic and its ID, with
-- an index member by which it is found once it is due. The field holds the member's sort key and
-- the message's content. These writes are not buffered.
-- include: queue/index

-- The topics, which are also the state codes of their index members.
local STEP_TOPIC, CHECK_TOPIC = 20, 21
-- A message's content: the step's version and outcome, the workflow's step count, and the time written.
local MESSAGE, MESSAGE_SIZE = '<dBdd', 25

-- Returns a batch of messages with distinct IDs: their topic, ids, fields and stored values, which
-- are false where there is no message.
local function load_messages(queue, topic, ids)
  local fields, prefix = {}, 'w' .. string.char(topic)
  for i = 1, #ids do fields[i] = prefix .. ids[i] end
  local values = ids[1] and call('HMGET', queue.dedup_key, unpack(fields)) or {}
  for i = 1, #ids do
    if values[i] and #values[i] ~= SORT_KEY_SIZE + MESSAGE_SIZE then raise_corrupt(queue.dedup_key, 'has a malformed workflow message') end
  end
  return { topic = topic, ids = ids, fields = fields, values = values }
end

-- Returns the batch of the messages with the given index members.
local function load_indexed_messages(queue, topic, members)
  local batch = load_messages(queue, topic, get_member_ids(members))
  for i = 1, #members do
    if not batch.values[i] then raise_corrupt(queue.dedup_key, 'lacks a workflow message that is in the index') end
  end
  return batch
end

-- Changes the messages of a batch, and updates batch.values. contents[i] is the new content, false
-- to delete the message, or nil to leave it. It is due after delays[i], or else after default_delay.
local function write_messages(queue, batch, contents, default_delay, delays)
  local removed_members, added_members, deleted_fields, set_fields = {}, {}, {}, {}
  local ids, fields, values, default_sort_key = batch.ids, batch.fields, batch.values, pack(SORT_KEY, batch.topic, now + default_delay, 0)
  local removed_count, deleted_count, n = 0, 0, 0
  for i = 1, #ids do
    local content = contents[i]
    if content ~= nil and values[i] then
      removed_count = removed_count + 1
      removed_members[removed_count] = sub(values[i], 1, SORT_KEY_SIZE) .. ids[i]
    end
    if content then
      local sort_key = delays and pack(SORT_KEY, batch.topic, now + delays[i], 0) or default_sort_key
      n, values[i] = n + 2, sort_key .. content
      added_members[n - 1], added_members[n], set_fields[n - 1], set_fields[n] = '0', sort_key .. ids[i], fields[i], values[i]
    elseif content == false then
      deleted_count = deleted_count + 1
      deleted_fields[deleted_count] = fields[i]
    end
  end
  if removed_count > 0 then call('ZREM', queue.index_key, unpack(removed_members)) end
  if deleted_count > 0 then call('HDEL', queue.dedup_key, unpack(deleted_fields)) end
  if n > 0 then
    call('ZADD', queue.index_key, unpack(added_members))
    call('HSET', queue.dedup_key, unpack(set_fields))
  end
  queue.written_count = queue.written_count + #ids
end

-- Returns a script's reply: the time, and then the ID and the value of each message of a batch.
local function encode_messages(batch)
  local reply, ids, values = { now }, batch.ids, batch.values
  for i = 1, #ids do reply[2 * i], reply[2 * i + 1] = ids[i], values[i] end
  return reply
end
