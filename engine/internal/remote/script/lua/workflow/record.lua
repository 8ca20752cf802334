-- A workflow's record is a hash:
--   header    the format version, the revision, the number of steps whose outcome is not final,
--             and the times created and finished
--   outcomes  one byte for each step
--   graph     opaque
--   an index  the version of that step's latest status, if it had one that was not final
--
-- KEYS: one record per request. ARGV: as the entry file describes.
-- Reply: for each request, the header, the outcomes and the graph or ''; an empty array if there is
-- no record; or a corruption message.
-- include: common/errors

local FORMAT_VERSION, HEADER, HEADER_SIZE = 2, '<Bdddd', 33

-- Returns a record in the form of a reply.
local function load_record(key, needs_graph)
  local record = redis.call('HMGET', key, 'header', 'outcomes')
  if not record[1] and redis.call('EXISTS', key) == 0 then return {} end
  if not record[1] or not record[2] or #record[1] ~= HEADER_SIZE or string.byte(record[1]) ~= FORMAT_VERSION then
    raise_corrupt(key, 'is not a workflow record in format ' .. FORMAT_VERSION)
  end
  record[3] = needs_graph and redis.call('HGET', key, 'graph') or ''
  return record
end

-- Calls handle_request(key, request) for each key. Corrupt data fails only its own request.
local function for_each_record(handle_request)
  local replies = {}
  for i = 1, #KEYS do
    local ok, reply = pcall(handle_request, KEYS[i], ARGV[i])
    replies[i] = ok and reply or require_corrupt(reply)
  end
  return replies
end
