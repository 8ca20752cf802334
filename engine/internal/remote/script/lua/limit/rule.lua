-- A rule table has a rule's parameters and, after load_state, its state as of now. The arithmetic
-- mirrors rate.State.

-- include: limit/record
-- include: limit/bucket

-- Creating a closure costs about as much as deciding a request, so the functions of log.lua are
-- created only when a request has a sliding window. They are then fields of log.
local log
local function create_log_functions()
-- include: limit/log
  return { read_hit = read_hit, search = search_log, advance = advance_log, find_by_usage = find_hit_by_usage, append = append_hit }
end

-- Returns the rule_count rules that start at offset in ARGV[1]. window_end is false if the
-- server's time is outside the calendar window that the client sent.
local function decode_rules(offset, rule_count)
  local rules = {}
  for i = 1, rule_count do
    local algorithm, period, limit, refill, cost, record_index, log_index, window_start, window_end =
      struct.unpack(RULE, ARGV[1], offset + (i - 1) * RULE_SIZE)
    if log_index > 0 and not log then log = create_log_functions() end
    rules[i] = {
      algorithm = algorithm, id = period / MICROSECONDS_PER_ID + algorithm, period = period, limit = limit, refill = refill, cost = cost,
      record_index = record_index, log_key = log_index > 0 and KEYS[value_count + log_index],
      window_end = window_start <= now and now < window_end and window_end,
      expires_at = 0, used = 0, carry = 0, timestamp = 0, blocked_until = 0, remaining = 0, writes_record = true,
    }
    if i > 1 and rules[i - 1].record_index == record_index then rules[i - 1].writes_record = false end
  end
  return rules
end

-- Reads the rule's state and advances it to now. Returns false if a calendar rule needs a new
-- window and the client sent the wrong one.
local function load_state(rule)
  local algorithm, period, weighted_previous = rule.algorithm, rule.period, 0
  local expires_at, used, carry, timestamp, blocked_until = read_entry(values[rule.record_index], rule.id)
  if expires_at == 0 then
    if algorithm == FIXED then
      expires_at = now - now % period + period
    elseif algorithm == INDIVIDUAL then
      expires_at = now + period
    elseif algorithm == SLIDING_COUNTER then
      expires_at = now - now % period + 2 * period
    elseif algorithm == BUCKET then
      timestamp = now
    elseif algorithm == CALENDAR then
      if not rule.window_end then return false end
      expires_at = rule.window_end
    end
  elseif algorithm == BUCKET and now > timestamp then
    used, carry = refill_bucket(used, carry, now - timestamp, rule.refill, period)
    timestamp = now
  elseif algorithm == SLIDING_COUNTER then
    if now >= expires_at - period then expires_at, used, carry = expires_at + period, 0, used end
    weighted_previous = muldiv(carry, math.min(period, expires_at - period - now), period - 1, period)
  end
  rule.expires_at, rule.used, rule.carry, rule.timestamp, rule.blocked_until = expires_at, used, carry, timestamp, blocked_until
  if algorithm == SLIDING_WINDOW then log.advance(rule) end
  rule.remaining = rule.limit - rule.used - weighted_previous
  return true
end

-- Adds amount to the rule's usage. For a sliding window, amount must be positive.
local function add_usage(rule, amount)
  if rule.algorithm == SLIDING_WINDOW then log.append(rule, amount) end
  rule.used = rule.used + amount
  if rule.algorithm == BUCKET then
    rule.expires_at = rule.timestamp + get_time_to_full(rule.used, rule.carry, rule.refill, rule.period)
  end
end

-- Stores the rule's state. The record is written with the last of its rules.
local function store_state(rule)
  set_entry(rule.record_index, rule.id, rule.expires_at, rule.used, rule.carry, rule.timestamp, rule.writes_record)
end
