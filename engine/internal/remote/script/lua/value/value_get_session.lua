-- The fast path of a session read. It avoids the tables and function calls of value_get.lua, and
-- handles only a small, live value without tags. It modifies no other value.
--
-- KEYS     for each item its value, followed by its index if it has one
-- ARGV[1]  for each item: flags (1 touch, 2 no data), its ID if it has an index, and its token hash
-- Reply    two elements for each item: a result as value_get_fast.lua defines it, and the expiry

-- include: value/expiry
-- include: value/size

local UNTAGGED_PREFIX = 'bv\1\0' -- the magic bytes, and no flags

local try, unpack_struct, rows, position, key_index = redis.pcall, struct.unpack, ARGV[1], 1, 1
local reply, reply_size, previous_expires_at, formatted_expiry = {}, 0, 0, ''
while position <= #rows do
  local flags, id, token_hash, key, is_hit, expires_at
  flags, id, token_hash, position = unpack_struct('<BHc0Bc0', rows, position)
  key, key_index, reply_size = KEYS[key_index], key_index + (id == '' and 1 or 2), reply_size + 2
  local index_key = KEYS[key_index - 1] -- used only if id is not empty
  local result = try('GETRANGE', key, '0', flags < 2 and SMALL_VALUE_END or HEADER_END)
  if #result >= MIN_HEADER_SIZE + #token_hash and #result < LARGE_SIZE then -- an error reply is a table of length 0
    local prefix, header_size, deadline, idle, hash_size = unpack_struct('<c4I4xxxxxxxxxxxxxxxxddB', result)
    expires_at = now_ms + idle
    if idle == 0 or expires_at > deadline then expires_at = deadline end
    is_hit = prefix == UNTAGGED_PREFIX and header_size == MIN_HEADER_SIZE + hash_size
      and expires_at > now_ms + 1 and expires_at < TIME_LIMIT
      and (token_hash == '' or hash_size == #token_hash
        and string.sub(result, TOKEN_HASH_OFFSET + 1, TOKEN_HASH_OFFSET + hash_size) == token_hash)
      and (id == '' or type(try('ZRANK', index_key, id)) == 'number')
    if is_hit and idle > 0 and flags % 2 == 1 then
      if expires_at ~= previous_expires_at then previous_expires_at, formatted_expiry = expires_at, format_expiry(expires_at) end
      call('PEXPIREAT', key, formatted_expiry)
    elseif is_hit and idle > 0 then
      expires_at = call('PEXPIRETIME', key) + 1
    end
  end
  if not is_hit then
    expires_at = 0
    if result ~= '' then
      result = get_large_size(key)
    else -- an absent value that is still indexed needs value_get.lua, which removes the member
      result = (call('EXISTS', key) == 1 or id ~= '' and type(try('ZRANK', index_key, id)) == 'number') and 1
    end
  end
  reply[reply_size - 1], reply[reply_size] = result, expires_at
end
return reply
