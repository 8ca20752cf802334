-- Publishes a notification. A failure, such as an ACL denial, is ignored, since watchers also poll.
--
-- On some managed services PUBLISH is sharded, and a script may publish only in its own slot. The
-- channel then gets the hash tag of the script's keys as a suffix, which subscribers expect there.
local function publish(channel, message)
  if type(redis.pcall('PUBLISH', channel, message)) == 'table' then
    redis.pcall('PUBLISH', channel .. string.match(KEYS[1], '{..}'), message)
  end
end
