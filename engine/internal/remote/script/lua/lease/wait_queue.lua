-- The FIFO wait queue of one key. It is a linked list, so the cost of a call does not depend on
-- its length. These functions take its head WAITER, or nil if it is empty, and those that change
-- the queue return the new head.

-- include: common/time
-- include: common/errors
-- include: lease/format

-- Returns the WAITER with the given token, or false.
local function find_waiter(hash, id, head, token)
  if string.sub(head, 1, 16) == token then return head end
  local value = call('HGET', hash, 'w' .. token .. id)
  if value and (#value ~= 1 + WAITER_SIZE or string.sub(value, 1, 17) ~= '\1' .. token) then
    raise_corrupt(nil, 'a waiter has an unexpected size, version or token')
  end
  return value and string.sub(value, 2)
end

local function require_waiter(hash, id, head, token)
  return find_waiter(hash, id, head, token) or raise_corrupt(nil, 'the wait queue links to a missing waiter')
end

-- Overwrites the part of a queued waiter at offset with bytes.
local function update_waiter(hash, id, head, token, offset, bytes)
  local old = require_waiter(hash, id, head, token)
  local new = string.sub(old, 1, offset - 1) .. bytes .. string.sub(old, offset + #bytes)
  if old == head then return new end
  call('HSET', hash, 'w' .. token .. id, '\1' .. new)
  return head
end

local function remove_waiter(hash, id, head, waiter)
  local token, _, _, _, _, previous_token, next_token = struct.unpack(WAITER, waiter)
  if waiter ~= head then
    head = update_waiter(hash, id, head, previous_token, NEXT_OFFSET, next_token)
    if next_token == NULL_TOKEN then next_token = string.sub(head, 1, 16) end
    head = update_waiter(hash, id, head, next_token, PREVIOUS_OFFSET, previous_token)
  elseif next_token == NULL_TOKEN then
    return nil
  else
    local new_head = require_waiter(hash, id, head, next_token)
    token, head = next_token, update_waiter(hash, id, new_head, next_token, PREVIOUS_OFFSET, previous_token)
  end
  call('HDEL', hash, 'w' .. token .. id)
  return head
end

-- Refreshes a token's entry, or appends one if it has none or that has expired. attributes is the
-- part of a WAITER between its token and its links.
local function refresh_waiter(hash, id, head, token, attributes)
  local waiter = head and find_waiter(hash, id, head, token)
  if waiter then
    if struct.unpack('<d', waiter, EXPIRY_OFFSET) > now then
      return update_waiter(hash, id, head, token, EXPIRY_OFFSET, attributes)
    end
    head = remove_waiter(hash, id, head, waiter)
  end
  if not head then return token .. attributes .. token .. NULL_TOKEN end
  local tail_token = string.sub(head, PREVIOUS_OFFSET, NEXT_OFFSET - 1)
  head = update_waiter(hash, id, head, tail_token, NEXT_OFFSET, token)
  call('HSET', hash, 'w' .. token .. id, '\1' .. token .. attributes .. tail_token .. NULL_TOKEN)
  return update_waiter(hash, id, head, string.sub(head, 1, 16), PREVIOUS_OFFSET, token)
end
