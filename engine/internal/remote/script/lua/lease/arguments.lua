-- The formats of ARGV[2], which lease.lua describes. SINGLE_CALL is a GROUP with one CALL.
local GROUP, CALL, SINGLE_CALL = '<HdHddHc0', '<Hc0c18', '<HdHddHc0Hc0c18'

local action, requests, pack, decode = ARGV[1], ARGV[2], struct.pack, struct.unpack

-- What the fast paths leave for the general path: the reply so far, and for each unhandled call
-- its number followed by the arguments of handle_call.
local fences, pending_calls = '', nil
