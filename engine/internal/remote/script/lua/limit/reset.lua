-- LimitAdjust with LimitReset: deletes records and logs, whatever they contain.
--
-- KEYS     the records, then the logs of sliding windows, all distinct
-- Reply    0

for i = 1, #KEYS do redis.call('DEL', KEYS[i]) end
return 0
