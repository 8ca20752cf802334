-- LimitTake with no cost, and LimitGet: decides each request, and consumes nothing.
--
-- KEYS     the distinct records, then the logs of sliding windows
-- ARGV[1]  the requests; see format.lua
-- ARGV[2]  the number of records, if there are logs
-- Reply    see format.lua, and decide_request for each request

-- include: limit/decision
-- include: limit/batch

return for_each_request(function(rules) return (decide_request(rules, 1, true)) end)
