-- The constants of a queue's stored format, which docs/internals/queue.md describes.
-- include: common/time
-- include: common/errors

local pack, unpack_binary, sub, byte = struct.pack, struct.unpack, string.sub, string.byte

local MAX_PRIORITY, MAX_BATCH_SIZE, KEYS_PER_QUEUE = 4, 128, 9
-- A reply takes no more jobs once their bodies reach this size.
local MAX_REPLY_BYTES = 512 * 1024
-- A full batch of bodies up to this size fits in one reply.
local MAX_SMALL_BODY_BYTES = MAX_REPLY_BYTES / MAX_BATCH_SIZE

-- The values of job.state. Each is also the stored state code, except that a delayed job's code
-- is its priority, so that each priority has its own range of the index.
local READY, DELAYED, RUNNING, COMPLETED, DEAD = 0, 1, 5, 6, 7
-- The state codes of index members that are not jobs.
local DEDUP_EXPIRY, RATE_LOG = 8, 9

-- Format 2 adds the state BLOCKED. A ready or delayed job with a group has the state DELAYED and the
-- code GROUPED plus its priority. A finished job within its Retain has the code RETAINED plus its state.
local BLOCKED, GROUPED, RETAINED = 10, 10, 9
-- The first bytes of the other index members of format 2. Workflows use 20 and 21, and a turn's
-- code is TURN plus its priority.
local RETENTION_EXPIRY, KEY_LIST, GROUP_START, GROUP_START_EXPIRY, GROUP_JOBS, SUBQUEUE, TURN = 17, '\18', '\19', 22, '\23', '\24', 24

-- A sort key is a state code, a timestamp and a sequence number. Every index member and every
-- job record starts with one. All scores are zero, so the index is ordered by these bytes.
local SORT_KEY, SORT_KEY_SIZE = '>BI7I6', 14

-- A record is a sort key and metadata: priority, attempt, max attempts, the times enqueued,
-- ready and started, the lease token, and the last error. RECORD_SIZE excludes the error's text.
local METADATA, RECORD, RECORD_SIZE = '>BI3I3I7I7I7c16Hc0', '>BI7I6BI3I3I7I7I7c16Hc0', 60
local NO_TOKEN = '................'

-- A small job that was ready at once has no record until it is claimed. Its body starts with an
-- inline header instead: priority, max attempts, the time enqueued, and its sequence in the
-- ready list. The header is never removed; a later record signals it by a zero time enqueued.
local INLINE_HEADER, INLINE_HEADER_SIZE, INLINE_METADATA_SIZE = '>BI3I7I6', 17, 11
local BODY_WITH_HEADER = '>BI3I7I6c0'
-- For a larger body, a record costs less than copying the body to prepend the header.
local MAX_INLINE_BODY_BYTES = 1024

-- The format version, six flags and 13 counters, which summary.lua describes.
local SUMMARY, SUMMARY_SIZE = '<BBBBBBBddddddddddddd', 111
-- Format 2 appends three flags and 13 counters.
local SUMMARY_EXTENSION, SUMMARY_EXTENSION_SIZE = '<BBBddddddddddddd', 107

-- bollard.NonceTTL.
local NONCE_TTL = 300e6

-- The maximum number of jobs in a chunk or a bundle.
local CHUNK_CAPACITY = 32

-- Every hash and the index contain a sentinel, so that they never become empty: while a Cluster
-- slot migrates, touching an absent key aborts a script. A sentinel of this size also keeps the
-- key out of the server's compact encodings, which are slow to search.
local SENTINEL_SIZE = 65

-- Decodes count values of one struct format in a single call. Returns them and the next position.
local function unpack_array(format, count, data, position)
  local values = { unpack_binary('<' .. string.rep(format, count), data, position) }
  return values, table.remove(values)
end
