-- include: limit/rule

-- Calls handle_request(rules) for each request in ARGV[1], and returns the script's reply.
-- handle_request returns the request's reply. A corrupt key fails only its own request.
local function for_each_request(handle_request)
  local replies, offset = { struct.pack('<d', now) }, 1
  while offset < #ARGV[1] do
    local rule_count = struct.unpack(HEADER, ARGV[1], offset)
    local rules = decode_rules(offset + HEADER_SIZE, rule_count)
    offset = offset + HEADER_SIZE + rule_count * RULE_SIZE
    local ok, reply = pcall(handle_request, rules)
    replies[#replies + 1] = ok and reply or require_corrupt(reply) and CORRUPT_STATUS
  end
  return table.concat(replies)
end
