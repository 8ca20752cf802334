-- The fast path of a cache write. It avoids the tables and function calls of value_put.lua. It
-- writes a simple value, one without tags, token hash or idle timeout, and only if the key is
-- absent or holds another simple value.
--
-- KEYS     for each item its value; then, if the values are large, for each item its staged list
-- ARGV[1]  for each item its version and its lifetime, in 16 bytes
-- ARGV[2…] the data of each item, unless it is staged
-- Reply    for each item 1, or 0 if nothing was written and the client must use value_put.lua

-- include: value/expiry

local SIMPLE_PREFIX = 'bv\1\0\43\0\0\0' -- the magic bytes, no flags, and the minimum header size

local rows, reply, previous_lifetime, header_suffix, formatted_expiry = ARGV[1], {}, 0, '', ''
local item_count = #rows / 16
for i = 1, item_count do
  local key, staged_key = KEYS[i], KEYS[item_count + i]
  local old_prefix = staged_key and redis.pcall('LINDEX', key, '0')
  if type(old_prefix) == 'string' then
    old_prefix = call('LLEN', key) == 3 and string.sub(old_prefix, 1, 8)
  else
    old_prefix = redis.pcall('GETRANGE', key, '0', '7')
  end
  reply[i] = (old_prefix == SIMPLE_PREFIX or old_prefix == '' and call('EXISTS', key) == 0)
    and (not staged_key or call('LLEN', staged_key) == 2) and 1 or 0
  if reply[i] == 1 then
    local version, lifetime = struct.unpack('<c8d', rows, 16 * i - 15)
    if lifetime ~= previous_lifetime then
      previous_lifetime, formatted_expiry = lifetime, format_expiry(now_ms + lifetime)
      header_suffix = struct.pack('<dddBH', now_ms, now_ms + lifetime, 0, 0, 0)
    end
    if staged_key then
      call('LPUSH', staged_key, SIMPLE_PREFIX .. version .. header_suffix)
      call('RENAME', staged_key, key)
      call('PEXPIREAT', key, formatted_expiry)
    else
      call('SET', key, SIMPLE_PREFIX .. version .. header_suffix .. ARGV[1 + i], 'PXAT', formatted_expiry)
    end
  elseif staged_key then
    call('UNLINK', staged_key)
  end
end
return reply
