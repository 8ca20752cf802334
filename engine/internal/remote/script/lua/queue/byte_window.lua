-- Bounds completed jobs by size. The window covers the latest completions, up to max_bytes of
-- bodies, as a list of segments. When a segment leaves the window, its last sort key becomes the
-- cutoff, and completed jobs up to the cutoff are deleted.
--
-- Only a completion updates the window, so no other removal can make it drift. A process that
-- does not know the window completes jobs uncounted, and the cutoff still passes them in order.
--
-- The window follows the padding in the sentinel of the marks hash: the cutoff, the total bytes,
-- the bytes of the open segment, and for each closed segment its last sort key and its bytes.
-- include: queue/retention

local SEGMENTS_PER_WINDOW = 32
local WINDOW_HEADER, WINDOW_HEADER_SIZE, SEGMENT, SEGMENT_SIZE = '>c14I7I7', 28, '>c14I7', 21

-- Sets queue.byte_window, unless max_bytes is zero or max_count already implies it.
local function load_byte_window(queue, max_bytes, max_count)
  local is_implied = not queue.has_large_bodies and max_count >= 0 and max_count * MAX_SMALL_BODY_BYTES <= max_bytes
  if queue.has_results then is_implied = false end -- extended
  if max_bytes == 0 or is_implied then return end
  local stored = sub(call('HGET', queue.dedup_key, '') or '', SENTINEL_SIZE + 1)
  -- A window that is absent or malformed starts empty.
  if #stored < WINDOW_HEADER_SIZE or (#stored - WINDOW_HEADER_SIZE) % SEGMENT_SIZE ~= 0 or byte(stored) ~= COMPLETED then
    stored = pack(WINDOW_HEADER, pack(SORT_KEY, COMPLETED, 0, 0), 0, 0)
  end
  local cutoff, total_bytes, open_bytes = unpack_binary(WINDOW_HEADER, stored)
  queue.byte_window = {
    max_bytes = max_bytes, cutoff = cutoff, total_bytes = total_bytes, open_bytes = open_bytes,
    segments = sub(stored, WINDOW_HEADER_SIZE + 1),
  }
end

-- Returns the size of a job's body, or of a bundle's bodies, as they were enqueued.
local function get_body_size(queue, job)
  -- HSTRLEN avoids copying the body, but is optional: the documented ACL rule does not grant it.
  local command = redis.acl_check_cmd('HSTRLEN', queue.bodies_key, job.id) and 'HSTRLEN' or 'HGET'
  local reply = call(command, queue.bodies_key, job.id) or 0
  local overhead = job.enqueued_at == 0 and INLINE_HEADER_SIZE or 2 * #job.id_suffixes
  return math.max((type(reply) == 'string' and #reply or reply) - overhead, 0)
end

-- Counts the job or bundle that the latest transition_job completed.
local function add_to_byte_window(queue, job, result_size)
  local window, size = queue.byte_window, get_body_size(queue, job) + result_size
  window.open_bytes, window.total_bytes = window.open_bytes + size, window.total_bytes + size
  if window.open_bytes * SEGMENTS_PER_WINDOW >= window.max_bytes then
    -- The chunk is closed with the segment, so that a cutoff never falls inside a chunk.
    local chunk = queue.new_chunks[#queue.new_chunks]
    chunk.free_bytes = -1
    window.segments, window.open_bytes = window.segments .. pack(SEGMENT, string.char(COMPLETED) .. sub(chunk.sort_key, 2), window.open_bytes), 0
  end
  while window.total_bytes > window.max_bytes and window.segments ~= '' do
    local cutoff, bytes = unpack_binary(SEGMENT, window.segments)
    window.cutoff, window.segments = cutoff, sub(window.segments, SEGMENT_SIZE + 1)
    window.total_bytes = window.segments == '' and window.open_bytes or math.max(window.total_bytes - bytes, 0)
  end
end

-- Stores the window, and deletes completed jobs up to its cutoff.
local function trim_to_byte_window(queue)
  local window = queue.byte_window
  local header = pack(WINDOW_HEADER, window.cutoff, window.total_bytes, window.open_bytes)
  call('HSET', queue.dedup_key, '', string.rep('\0', SENTINEL_SIZE) .. header .. window.segments)
  delete_oldest_jobs(queue, COMPLETED, '[' .. string.char(COMPLETED) .. sub(window.cutoff, 2) .. '\255', MAX_TRIM_COUNT)
end

-- Applies the count bound and the loaded byte window to the completed jobs.
local function trim_completed_jobs(queue, max_count)
  trim_to_count(queue, COMPLETED, max_count)
  if queue.byte_window then trim_to_byte_window(queue) end
end
