-- Runs once when a store connects. A server that cannot run it cannot run any script of Bollard.
--
-- KEYS   an unused key
-- ARGV   an unused channel in another slot than the key, and one in the same slot
-- Reply  1 if PUBLISH is sharded, so that a script can publish only in its own slot; otherwise 0

local function can_publish(channel)
  return type(redis.pcall('PUBLISH', channel, '')) == 'number'
end

return not can_publish(ARGV[1]) and can_publish(ARGV[2]) and 1 or 0
