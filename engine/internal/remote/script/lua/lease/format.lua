-- The leases of one name and partition are the fields of one hash. It has no TTL, so that no
-- volatile policy evicts it: each field has its own expiry. Every value starts with its format
-- version. Times are in microseconds.
--
--   ''              HEADER: the last fence; the time and cursor of the next sweep; when the last
--                   revocation expires. It keeps the hash from becoming empty.
--   'k' id          a record: its flags; with HAS_WAITERS, the head WAITER; then a HOLDER for each
--                   granted or reserved permit, in order of expiry. With HAS_BUCKETS, the holder
--                   count and each bucket's first expiry replace the HOLDERs. Its version is 2 if
--                   it has any flag but HAS_WAITERS.
--   'b' index id    a bucket of HOLDERs, in version 2
--   'l' token id    the label of a holder or waiter
--   'w' token id    a WAITER other than the head
--   'x' token       REVOCATION: when it expires

-- include: common/publish

local HAS_WAITERS, IS_SHARED, HAS_BUCKETS, HAS_SHARED_WAITERS = 1, 2, 4, 8
local MAX_INLINE_HOLDERS, BUCKET_COUNT = 256, 128

local REVOCATION, REVOCATION_SIZE = '<Bd', 9

-- By default, a value of over 64 bytes makes a server encode the hash as a hash table, and not as
-- a listpack that each command searches.
local HEADER, HEADER_SIZE = '<Bddddxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx', 65

-- The token, the expiry, and the fence, which is 0 while the permit is reserved for a waiter.
local HOLDER, HOLDER_SIZE = '<c16dd', 32

-- The token; the expiry; the time of the next poll; the permits, or 0 for a reader; the subscriber
-- ID of the waiter's store; the previous and next tokens. The head's previous is the tail, and the
-- tail's next is NULL_TOKEN.
local WAITER, WAITER_SIZE, EXPIRY_OFFSET, PREVIOUS_OFFSET, NEXT_OFFSET = '<c16ddHc8c16c16', 74, 17, 43, 59
local NULL_TOKEN = '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'

-- Publishes a waiter's LeaseRequest.WatchKey. The channel's prefix is hash up to its hash tag.
local function notify_waiter(hash, subscriber_id, token)
  publish(string.sub(hash, 1, -13) .. subscriber_id, string.sub(token, 1, 4))
end
