-- A key's record is a string of entries: one for each rule that has state, one for a block, and
-- one for the generation of its reservations. An entry has the format's magic number, an id, and
-- the four fields of rate.State: expires_at, used, carry and timestamp.
local ENTRY, ENTRY_SIZE, MAGIC = '<Hddddd', 42, 0x01B0

-- A rule's id is 8 times its period in milliseconds, plus its algorithm. The generation entry
-- holds the generation in its used field.
local MICROSECONDS_PER_ID = 125
local BLOCK_ID, GENERATION_ID = 0, 7
local FIXED, INDIVIDUAL, SLIDING_WINDOW, SLIDING_COUNTER, BUCKET, CALENDAR = 1, 2, 3, 4, 5, 6

-- The four fields of a valid entry add up to less than this.
local MAX_FIELD_SUM = 2 ^ 55

-- A request is a header, its rules, and then any argument that the entry file documents, for each
-- key and rule.
--
-- The header has the number of rules; how many identical calls the request stands for; and a key
-- count n, which repeats a request of one rule on each of n consecutive records.
local HEADER, HEADER_SIZE = '<HHH', 6

-- A rule has its algorithm, period, limit, refill and cost; the index in KEYS of its record, and
-- the index after the records of its log; and, for a calendar rule, the start and the end of the
-- window that the client expects to be current. The rules of one check are adjacent.
local RULE, RULE_SIZE = '<BddddHHdd', 53
local HEADER_AND_RULE = '<HHHBddddHHdd'

-- A charge has the actual cost, the charge's generation and time, and the expiry of the rule's state
-- just after the charge.
local CHARGE, CHARGE_SIZE = '<dddd', 32

-- A reply is one string: the server's time, then for each request a status. Any status but these
-- two is a number of admitted calls, and is followed by what the entry file documents.
local CORRUPT_STATUS = '\255\255'
-- The server's time is outside the window that the client sent. Nothing was changed.
local WRONG_WINDOW_STATUS = '\254\255'
