-- LimitAdjust with LimitRefund: subtracts each rule's cost from its current usage.
--
-- KEYS     the distinct records, then the logs of sliding windows
-- ARGV[1]  the requests; see format.lua
-- ARGV[2]  the number of records, if there are logs
-- Reply    see format.lua; for each request, the status 0

-- include: limit/batch

-- Subtracts a cost below rule.used from the newest hits of a sliding window.
local function refund_hits(rule, cost)
  local key, last = rule.log_key, log.find_by_usage(rule, rule.used - cost)
  local hit_time = log.read_hit(key, last)
  rule.expires_at, rule.used, rule.carry = hit_time + rule.period, rule.used - cost, (rule.carry - cost) % TOTAL_MODULUS
  call('LSET', key, last, struct.pack(HIT, hit_time, rule.carry))
  call('LTRIM', key, rule.log_start, last)
  call('PEXPIREAT', key, format_pxat(rule.expires_at))
end

local empty_logs = {}
local reply = for_each_request(function(rules)
  if not values[rules[1].record_index] then return '\0\0' end
  for _, rule in ipairs(rules) do
    if not load_state(rule) then return WRONG_WINDOW_STATUS end
  end
  for _, rule in ipairs(rules) do
    local cost = rule.cost
    if cost < rule.used and rule.algorithm == SLIDING_WINDOW then
      refund_hits(rule, cost)
    elseif cost < rule.used then
      add_usage(rule, -cost)
    elseif rule.algorithm == SLIDING_COUNTER and cost < rule.used + rule.carry then
      rule.used, rule.carry = 0, rule.used + rule.carry - cost
    else
      rule.expires_at = 0
      if rule.log_key then empty_logs[rule.log_key] = true end
    end
    store_state(rule)
  end
  return '\0\0'
end)

-- Logs are deleted last, because a key must not be touched after it is deleted.
for key in pairs(empty_logs) do call('DEL', key) end
return reply
