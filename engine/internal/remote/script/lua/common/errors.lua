-- The error code of corrupt data. It is the server's code for a key of another type, so that
-- one check recognizes both.
local CORRUPT = 'WRONGTYPE'

-- Raises a corruption error. Pass nil for a key that contains a user's key, which must not
-- appear in error text; the Go side names that key by its hash.
local function raise_corrupt(key, detail)
  error(CORRUPT .. ' ' .. (key and 'key "' .. key .. '" ' or '') .. detail, 0)
end

-- Takes an error that pcall caught in one item of a batch. Corruption fails only that item, so
-- its message is returned. Any other error is raised again and aborts the script.
local function require_corrupt(err)
  local message = type(err) == 'table' and err.err or err
  if not string.find(message, CORRUPT, 1, true) then error(err, 0) end
  return message
end
