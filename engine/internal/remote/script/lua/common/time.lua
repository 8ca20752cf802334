local call = redis.call

-- The server's clock in microseconds, read once per script call. Every expiry is set as an
-- absolute time derived from it, so that a test can replace this one reading.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

-- Formats a time in microseconds as the argument of PXAT or PEXPIREAT, rounding up. Lua's own
-- conversion to a string keeps only 14 digits.
local function format_pxat(microseconds)
  return string.format('%d', (microseconds + 999) / 1000)
end
