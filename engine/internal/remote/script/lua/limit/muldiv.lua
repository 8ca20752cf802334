-- Divides a * b + addend by divisor exactly, and returns the quotient and the remainder. Each
-- argument is below 2^52, and the quotient saturates there.
local function muldiv(a, b, addend, divisor)
  local dividend = a * b + addend
  if dividend < 2 ^ 52 then
    local remainder = dividend % divisor
    return (dividend - remainder) / divisor, remainder
  end
  -- Long multiplication, one bit of b at a time, keeps the remainder below twice the divisor.
  local quotient, remainder, bit_value, a_remainder = 0, 0, 2 ^ 51, a % divisor
  local a_quotient = (a - a_remainder) / divisor
  while bit_value >= 1 do
    quotient, remainder = quotient + quotient, remainder + remainder
    if remainder >= divisor then quotient, remainder = quotient + 1, remainder - divisor end
    if b >= bit_value then
      b, quotient, remainder = b - bit_value, quotient + a_quotient, remainder + a_remainder
      if remainder >= divisor then quotient, remainder = quotient + 1, remainder - divisor end
    end
    bit_value = bit_value / 2
  end
  dividend = remainder + addend
  remainder = dividend % divisor
  return math.min(quotient + (dividend - remainder) / divisor, 2 ^ 52), remainder
end
