-- include: value/format

-- Returns the approximate size of the large value at key, or 1 if key holds anything else.
local function get_large_size(key)
  local size = tonumber(redis.pcall('LINDEX', key, '1'))
  if size then return LARGE_SIZE + size end
  size = redis.pcall('STRLEN', key)
  return type(size) == 'number' and size >= LARGE_SIZE and size or 1
end
