-- JobAdd and JobAddMany: store jobs.
--
-- KEYS, ARGV: see dispatch.lua.
-- Request: 1 if a job has a group, a key or a Retain; the number of entries, each a job or a bundle; the ARGV offset of their bodies; the
-- largest body's size; 1 if a caller-supplied ID has the generated form; the fields of the nonce
-- blocks; and the entries' IDs. Then a ROW for each range of jobs that have the same options and
-- nonce word: each job's ID suffix, the number of entries, the nonces (field index, word index,
-- mask), and OPTIONS unless those of the previous row apply. OPTIONS are the priority, max
-- attempts, delay, earliest time, UniqueFor, a schedule with its last and next run times, the
-- group, the key, Retain, and the maximum delay of a debounced job.
-- Reply: a character per job: 'y' if it is or was stored, 'n' for a conflict, 'c' if its ID
-- belongs to a corrupt job.
-- include: queue/add_fast

-- The server creates a function's closure only when it reaches the definition, so a request that
-- the fast path handles does not pay for the general path's functions.
local fast_reply = #KEYS == KEYS_PER_QUEUE and try_add_ready_jobs(ARGV[3])
if fast_reply then return { fast_reply } end

-- include: queue/variants
-- include: queue/add_general

return for_each_queue(add_jobs)
