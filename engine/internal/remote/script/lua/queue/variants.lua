-- Selects the variant of a script that runs often. The basic one has only the code for format 1,
-- so a queue that needs no more does not pay for the closures and checks of format 2.
-- include: queue/format

-- Reports whether a queue of the call has format 2, or a request starts with a 1, which says that it
-- may move its queue to format 2.
local function needs_format_two()
  for n = 1, #KEYS / KEYS_PER_QUEUE do
    if byte(ARGV[3 * n]) == 1 then return true end
    local summary = redis.pcall('HGET', KEYS[(n - 1) * KEYS_PER_QUEUE + 1], '')
    if type(summary) == 'string' and byte(summary) == 2 then return true end
  end
  return false
end

-- variants: needs_format_two()
