-- Creates the staging lists for the data of large values. The client then appends the data with
-- RPUSHX, which requires the list to exist, so staged data always has an expiry.
--
-- KEYS     the new lists
-- ARGV[1]  their TTL in milliseconds
-- ARGV[2…] the size of the data of each
-- Reply    0

-- include: common/time

local expires_at = format_pxat(now + ARGV[1] * 1000)
for i = 1, #KEYS do
  call('RPUSH', KEYS[i], ARGV[1 + i])
  call('PEXPIREAT', KEYS[i], expires_at)
end
return 0
