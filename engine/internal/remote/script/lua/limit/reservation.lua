-- LimitReserve and LimitSettle, which share a script so that concurrent calls share a command.
--
-- A reservation consumes as take.lua does, and gives each charged key a generation entry. Deleting
-- the record deletes that entry, which is how a settlement detects a reset or an eviction. A
-- settlement corrects each rule's charge from the rule's cost to the actual cost.
--
-- KEYS     the distinct records, then the logs of sliding windows
-- ARGV[1]  the requests; see format.lua. A reservation's argument is the generation for a key that
--          has none. A settlement has a call count of 0, and its argument is a CHARGE.
-- ARGV[2]  the number of records, if there are logs
-- Reply    see format.lua. For a reservation, see decide_request; an admitted one then has the
--          generation of each rule's key. For a settlement, the status 0.

-- include: common/load_strings
-- include: limit/simple_record
-- include: limit/bucket

local OPERATION, ARGUMENT_SIZE = 'reserve', 8

local function create_general_path()
-- include: limit/decision
-- include: limit/settle
  return decode_rules, function(rules, offset, call_count)
    if call_count == 0 then return settle_request(rules, offset) end
    for _, rule in ipairs(rules) do rule.writes_record = false end -- the generation's entry writes the record
    local reply, admitted_count = decide_request(rules, call_count)
    for i = 1, admitted_count > 0 and #rules or 0 do
      local index = rules[i].record_index
      local expires_at, generation = read_entry(values[index], GENERATION_ID)
      if expires_at == 0 then generation = struct.unpack('<d', ARGV[1], offset) end
      local is_last_of_record = i == #rules or rules[i + 1].record_index ~= index
      set_entry(index, GENERATION_ID, math.max(expires_at, rules[i].expires_at), generation, 0, 0, is_last_of_record)
      reply = reply .. struct.pack('<d', generation)
    end
    return reply
  end
end

-- include: limit/fast_path
