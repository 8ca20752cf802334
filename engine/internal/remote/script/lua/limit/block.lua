-- LimitAdjust with LimitBlock or LimitUnblock: sets or removes each key's block.
--
-- KEYS     the distinct records
-- ARGV[1]  the requests; see format.lua. Each has one placeholder rule, whose cost is the
--          duration of the block in microseconds, or zero to remove it.
-- Reply    see format.lua; for each request, the status 0

-- include: limit/batch

return for_each_request(function(rules)
  local index, duration = rules[1].record_index, rules[1].cost
  local blocked_until = read_entry(values[index], BLOCK_ID)
  if duration > 0 or blocked_until > 0 then
    set_entry(index, BLOCK_ID, duration > 0 and math.max(blocked_until, now + duration) or 0, 0, 0, 0, true)
  end
  return '\0\0'
end)
