-- include: limit/rule

-- Decides how many of call_count identical calls every rule has the capacity for, and consumes
-- their cost unless is_peek is set. Returns the request's reply, and the number of admitted calls.
--
-- The reply is that number, and then each rule's entry as those calls left it. On a blocked key,
-- the block's entry precedes each. For a sliding window that denied a call, the entry's timestamp
-- is the time of the hit whose expiry frees enough capacity.
local function decide_request(rules, call_count, is_peek)
  local admitted_count = call_count
  for i = 1, #rules do
    local rule = rules[i]
    if not load_state(rule) then return WRONG_WINDOW_STATUS, 0 end
    local remaining, cost = rule.blocked_until > 0 and 0 or rule.remaining, rule.cost
    if remaining < admitted_count * cost then admitted_count = remaining < cost and 0 or (remaining - remaining % cost) / cost end
  end
  local reply = admitted_count == 1 and '\1\0' or struct.pack('<H', admitted_count)
  for i = 1, #rules do
    local rule = rules[i]
    if admitted_count > 0 and not is_peek then
      add_usage(rule, admitted_count * rule.cost)
      store_state(rule)
    end
    local timestamp = rule.timestamp
    if admitted_count < call_count then
      local excess = rule.used + rule.cost - rule.limit
      if rule.algorithm == SLIDING_WINDOW and excess > 0 and rule.cost <= rule.limit then
        timestamp = log.read_hit(rule.log_key, log.find_by_usage(rule, excess))
      end
      if rule.blocked_until > 0 then reply = reply .. struct.pack(ENTRY, MAGIC, BLOCK_ID, rule.blocked_until, 0, 0, 0) end
    end
    reply = reply .. struct.pack(ENTRY, MAGIC, rule.id, rule.expires_at, rule.used, rule.carry, timestamp)
  end
  return reply, admitted_count
end
