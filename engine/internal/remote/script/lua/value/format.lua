-- The stored format of a value. Times are Unix milliseconds. docs/internals/cache.md has the layout.
--
-- A value is a header followed by its data. A small value is a string. A large value is a list of
-- the header, the size of the data in decimal, and the data; on a Cluster it is a string if it
-- could not be staged.

-- The header up to its tags: the magic bytes, flags, header size, version, creation time,
-- deadline, idle timeout, token hash with its size, and tag count.
local HEADER_FORMAT = '<c3BI4c8dddBc0H'
local VALUE_MAGIC = 'bv\1'
local STORED_PENDING, STORED_TAGGED = 1, 2
local MIN_HEADER_SIZE = 43 -- without a token hash or tags
local IDLE_OFFSET, TOKEN_HASH_OFFSET = 32, 41
local ABSENT_VERSION = '\0\0\0\0\0\0\0\0'

-- A value of at least this size, header included, is large.
local LARGE_SIZE = 8192
-- The end offsets with which GETRANGE returns a header up to its tags, and a whole small value.
local HEADER_END, SMALL_VALUE_END = '511', '8191'
-- A stored time that is negative, or at least 2^53, is corrupt.
local TIME_LIMIT = 9007199254740992
