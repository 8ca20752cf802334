-- CounterGet and CounterGetMany: reads counters.
--
-- KEYS     the distinct counters
-- Reply    for each, its text, null if it is absent, or CORRUPT

-- include: common/load_strings

local MAX_INT64_LENGTH = 20

for i = 1, value_count do
  if values[i] and #values[i] > MAX_INT64_LENGTH then values[i] = CORRUPT end
end
return values
