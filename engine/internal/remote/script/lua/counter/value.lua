-- Values stay text throughout, because a double cannot hold every int64.

-- include: common/errors

-- Compares two strings of digits. Lua's own string order depends on the locale.
local function is_greater(a, b)
  if #a ~= #b then return #a > #b end
  for i = 1, #a do
    local a_digit, b_digit = string.byte(a, i), string.byte(b, i)
    if a_digit ~= b_digit then return a_digit > b_digit end
  end
  return false
end

-- Returns a counter's text, false if it is absent, or CORRUPT if INCRBY would reject it.
local function read_counter(key)
  local text = redis.pcall('GET', key)
  if type(text) == 'table' then return require_corrupt(text) and CORRUPT end
  if not text or text == '0' then return text end
  local sign, digits = string.match(#text <= 20 and text or '', '^(%-?)([1-9][0-9]*)$')
  if digits and not is_greater(digits, sign == '' and '9223372036854775807' or '9223372036854775808') then return text end
  return CORRUPT
end
