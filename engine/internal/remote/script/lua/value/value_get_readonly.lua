-- Reads values without writing, for a server that rejects writes (NOREPLICAS or MISCONF).
--
-- KEYS     the distinct keys of the values, their indexes and their tags
-- ARGV[1]  a row for each item, as batch.lua describes, without FLAG_TOUCH
-- Reply    as for value_get.lua

-- include: value/read

return run_batch(read_item)
