-- The arithmetic of a token bucket. used is the number of missing tokens, and carry the fraction
-- of a token that has refilled, in units of 1/period.

-- include: limit/muldiv

local MAX_DURATION = 3155760000000000 -- 100 years in microseconds

-- Returns used and carry after elapsed microseconds.
local function refill_bucket(used, carry, elapsed, refill, period)
  local tokens, fraction = muldiv(elapsed, refill, carry, period)
  if tokens >= used then return 0, 0 end
  return used - tokens, fraction
end

-- Returns the microseconds until the bucket is full.
local function get_time_to_full(used, carry, refill, period)
  local delay = muldiv(used - 1, period, period - carry + refill - 1, refill)
  return delay < MAX_DURATION and delay or MAX_DURATION
end

-- Returns how much of a charge of cost has not refilled in the elapsed microseconds since it was made.
local function get_unrefilled_cost(cost, elapsed, refill, period)
  return math.max(cost - muldiv(math.max(elapsed, 0), refill, 0, period), 0)
end
