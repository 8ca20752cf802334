-- A sliding window's log is a list of hits, oldest first. A hit has a time, and the running total
-- of all costs modulo 2^52. In the rule's entry, carry is the newest total, used is how much of it
-- still counts, and timestamp is the time of the oldest hit that counts. A log without its entry
-- counts as empty, and so does an entry without its log. It mirrors rate.Log.

-- include: common/time
-- include: common/errors

local HIT, HIT_SIZE, TOTAL_MODULUS = '<dd', 16, 2 ^ 52

local function read_hit(key, index)
  local hit = call('LINDEX', key, index)
  if #hit ~= HIT_SIZE then raise_corrupt(nil, 'invalid hit size') end
  return struct.unpack(HIT, hit)
end

-- Returns the first index from low whose hit satisfies predicate(time, total), or else the last
-- index. The result is usually near low, so the steps double before they halve.
local function search_log(rule, low, predicate)
  local key, last, high, step = rule.log_key, rule.log_length - 1, low, 1
  while high < last and not predicate(read_hit(key, high)) do
    low, high, step = high + 1, math.min(high + step, last), step * 2
  end
  while low < high do
    local middle = math.floor((low + high) / 2)
    if predicate(read_hit(key, middle)) then high = middle else low = middle + 1 end
  end
  return low
end

-- Subtracts the expired hits from rule.used, and sets rule.log_length and rule.log_start, the
-- index of the first hit that counts. It writes nothing.
local function advance_log(rule)
  local key, period = rule.log_key, rule.period
  local length = call('LLEN', key)
  rule.log_length, rule.log_start = length, 0
  if rule.used > 0 and length > 0 then
    if rule.timestamp + period > now then return end
    local start = search_log(rule, 1, function(hit_time) return hit_time + period > now end)
    if start < length then
      local _, expired_total = read_hit(key, start - 1)
      rule.used, rule.timestamp, rule.log_start = (rule.carry - expired_total) % TOTAL_MODULUS, read_hit(key, start), start
      return
    end
  elseif length > 0 then
    read_hit(key, 0) -- a list that is about to be replaced must be a log
  end
  rule.used, rule.timestamp, rule.log_start = 0, 0, length
end

-- Returns the index of the hit that brings the rule's usage up to amount.
local function find_hit_by_usage(rule, amount)
  local carry, later_usage = rule.carry, rule.used - amount
  return search_log(rule, rule.log_start, function(_, total) return (carry - total) % TOTAL_MODULUS <= later_usage end)
end

-- Appends a hit and removes the expired ones. The caller adds cost to rule.used.
local function append_hit(rule, cost)
  local key, hit_time = rule.log_key, math.max(now, rule.expires_at - rule.period)
  rule.expires_at, rule.carry = hit_time + rule.period, (rule.carry + cost) % TOTAL_MODULUS
  if rule.used == 0 then rule.timestamp, rule.log_start = hit_time, rule.log_length end
  call('RPUSH', key, struct.pack(HIT, hit_time, rule.carry))
  if rule.log_start > 0 then call('LTRIM', key, rule.log_start, -1) end
  call('PEXPIREAT', key, format_pxat(rule.expires_at))
  rule.log_length, rule.log_start = rule.log_length - rule.log_start + 1, 0
end
