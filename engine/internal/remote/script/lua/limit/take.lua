-- LimitTake, LimitTakeAll and LimitTakeMany: consumes each request's cost if all its rules allow it.
--
-- KEYS     the distinct records, then the logs of sliding windows
-- ARGV[1]  the requests; see format.lua
-- ARGV[2]  the number of records, if there are logs
-- Reply    see format.lua, and decide_request for each request

-- include: common/load_strings
-- include: limit/simple_record
-- include: limit/bucket

local OPERATION, ARGUMENT_SIZE = 'take', 0

local function create_general_path()
-- include: limit/decision
  return decode_rules, function(rules, _, call_count) return (decide_request(rules, call_count)) end
end

-- include: limit/fast_path
