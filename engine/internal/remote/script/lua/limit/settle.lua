-- The general path of a settlement.

-- include: limit/rule

local MAX_USED, MAX_LATER_HITS = 2 ^ 51, 1000

-- Returns the usage of a sliding window's hits up to the time last_time.
local function get_usage_through(rule, last_time)
  local index = log.search(rule, rule.log_start, function(hit_time) return hit_time > last_time end)
  local hit_time = log.read_hit(rule.log_key, index)
  if hit_time <= last_time then return rule.used end
  if index == rule.log_start then return 0 end
  local _, total = log.read_hit(rule.log_key, index - 1)
  return rule.used - (rule.carry - total) % TOTAL_MODULUS
end

-- Subtracts up to surplus from the hits at charge_time, and from the totals of the later hits.
local function return_log_surplus(rule, charge_time, surplus)
  local usage = get_usage_through(rule, charge_time)
  surplus = math.min(surplus, usage - get_usage_through(rule, charge_time - 1))
  if surplus == 0 then return end
  local first = log.find_by_usage(rule, usage - surplus + 1)
  if rule.log_length - first - 1 > MAX_LATER_HITS then return end
  local hits, corrected_total = call('LRANGE', rule.log_key, first, -1), rule.carry - rule.used + usage - surplus
  for i, hit in ipairs(hits) do
    if #hit ~= HIT_SIZE then raise_corrupt(nil, 'invalid hit size') end
    local hit_time, total = struct.unpack(HIT, hit)
    hits[i] = struct.pack(HIT, hit_time, (hit_time == charge_time and corrected_total or total - surplus) % TOTAL_MODULUS)
  end
  for i, hit in ipairs(hits) do call('LSET', rule.log_key, i - #hits - 1, hit) end
  rule.used, rule.carry = rule.used - surplus, (rule.carry - surplus) % TOTAL_MODULUS
  if rule.used == 0 then rule.expires_at = 0 end -- the log is then ignored until it expires
end

-- Subtracts up to surplus from what still counts of the rule's charge.
local function return_surplus(rule, surplus, charged_at, charge_expires_at)
  if rule.algorithm == BUCKET then
    surplus = math.min(surplus, get_unrefilled_cost(rule.cost, now - charged_at, rule.refill, rule.period))
    if surplus > 0 and surplus < rule.used then
      add_usage(rule, -surplus)
    elseif surplus > 0 then
      rule.expires_at = 0
    end
  elseif rule.algorithm == SLIDING_WINDOW then
    if charge_expires_at > now and rule.used > 0 then return_log_surplus(rule, charge_expires_at - rule.period, surplus) end
  elseif rule.expires_at == charge_expires_at then
    rule.used = rule.used - math.min(surplus, rule.used)
  elseif rule.algorithm == SLIDING_COUNTER and rule.expires_at == charge_expires_at + rule.period then
    rule.carry = rule.carry - math.min(surplus, rule.carry)
  end
end

-- Settles one request, whose charges start at offset in ARGV[1], and returns its reply.
local function settle_request(rules, offset)
  for _, rule in ipairs(rules) do
    if not load_state(rule) then return WRONG_WINDOW_STATUS end
  end
  for i, rule in ipairs(rules) do
    local actual_cost, generation, charged_at, charge_expires_at = struct.unpack(CHARGE, ARGV[1], offset + (i - 1) * CHARGE_SIZE)
    local record = values[rule.record_index]
    rule.writes_record = true -- a later rule of the record may be skipped
    local _, stored_generation = read_entry(record, GENERATION_ID)
    if actual_cost > rule.cost then
      add_usage(rule, math.min(actual_cost - rule.cost, MAX_USED - rule.used))
      store_state(rule)
    elseif stored_generation == generation then
      -- A rule whose state has expired must not start a new window.
      if read_entry(record, rule.id) == 0 then
        rule.expires_at = 0
      else
        return_surplus(rule, rule.cost - actual_cost, charged_at, charge_expires_at)
      end
      store_state(rule)
    end
  end
  return '\0\0'
end
