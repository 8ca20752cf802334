-- LimitGet with no rules: returns each key's record.
--
-- KEYS     the distinct records
-- ARGV[1]  the requests, each with one placeholder rule; see format.lua
-- Reply    see format.lua; for each request, the number of entries and then the record

-- include: limit/batch

return for_each_request(function(rules)
  local record = values[rules[1].record_index]
  read_entry(record, BLOCK_ID) -- validates it
  return struct.pack('<H', record and #record / ENTRY_SIZE or 0) .. (record or '')
end)
