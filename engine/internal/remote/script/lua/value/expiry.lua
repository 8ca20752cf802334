-- include: common/time

local now_ms = math.floor(now / 1000)

local function format_integer(n) return string.format('%d', n) end

-- Returns when a value expires if it is not touched after now. Zero means never.
local function get_expiry(deadline, idle)
  return idle > 0 and math.min(deadline, now_ms + idle) or deadline
end

-- Formats the PXAT argument for a value that expires at expires_at. A server keeps a key through
-- the millisecond of its expiry time, so the argument is one millisecond earlier.
local function format_expiry(expires_at) return format_integer(expires_at - 1) end
