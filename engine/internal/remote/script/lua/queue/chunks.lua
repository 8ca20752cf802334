-- Running and finished jobs arrive and leave in batches, so one index member, a chunk, lists up
-- to CHUNK_CAPACITY of them: a sort key, a job count, and a MessagePack array of IDs. A removed
-- job leaves '' in the array, because a job's position is the chunk's sequence plus its index.
-- A bundle is a chunk by itself, with its first ID in place of the array.
-- include: queue/index
-- include: queue/buffers

-- A chunk is rewritten when some of its jobs leave, so it takes no more IDs past this size.
local MAX_CHUNK_BYTES = 1024

local function encode_chunk(sort_key, job_count, ids) return sort_key .. string.char(job_count) .. cmsgpack.pack(ids) end

-- Returns a chunk's IDs, or the first ID if it is a bundle, and its job count.
local function decode_chunk(queue, member)
  local ok, _, ids = pcall(cmsgpack.unpack_one, member, SORT_KEY_SIZE + 1)
  local job_count, id_count = byte(member, SORT_KEY_SIZE + 1), 0
  if ok and type(ids) == 'table' then
    for i = 1, #ids do
      if ids[i] ~= '' then id_count = id_count + 1 end
    end
    ok = id_count == job_count and pcall(table.concat, ids) -- which fails unless every ID is text
  else
    ok = ok and type(ids) == 'string' and ids ~= ''
  end
  if not ok or job_count == 0 then raise_corrupt(queue.index_key, 'has a malformed chunk') end
  return ids, job_count
end

local function add_chunk(queue, sort_key, job_count, ids)
  if job_count > 0 then
    local state = byte(sort_key)
    queue.state_counts[state] = queue.state_counts[state] + job_count
    add_member(queue, encode_chunk(sort_key, job_count, ids))
  end
end

local function remove_chunk(queue, member)
  local state = byte(member)
  queue.state_counts[state] = math.max(queue.state_counts[state] - byte(member, SORT_KEY_SIZE + 1), 0)
  remove_member(queue, member)
end

-- Returns the stored chunk with the given sort key, or nil.
local function get_chunk(queue, sort_key) return get_index_range(queue, '[' .. sort_key, '[' .. sort_key .. '\255', '1')[1] end

-- Rewrites a chunk with each ID that is a key of replacements changed to its value.
local function replace_chunk_ids(queue, member, replacements)
  local ids, job_count = decode_chunk(queue, member)
  if type(ids) ~= 'table' then raise_corrupt(queue.index_key, 'has a bundle where a record expects a chunk') end
  for i = 1, #ids do
    local replacement = replacements[ids[i]]
    if replacement == '' then job_count = job_count - 1 end
    ids[i] = replacement or ids[i]
  end
  remove_chunk(queue, member)
  add_chunk(queue, sub(member, 1, SORT_KEY_SIZE), job_count, ids)
end

-- Applies queue.chunk_removals, which maps a sort key to the IDs that leave its chunk, and
-- queue.new_chunks to the index buffers.
local function flush_chunks(queue)
  if queue.chunk_removals then
    for sort_key, ids in pairs(queue.chunk_removals) do
      local member = get_chunk(queue, sort_key)
      if member and #ids >= byte(member, SORT_KEY_SIZE + 1) then
        remove_chunk(queue, member)
      elseif member then
        local replacements = {}
        for i = 1, #ids do replacements[ids[i]] = '' end
        replace_chunk_ids(queue, member, replacements)
      end
    end
  end
  for i = 1, queue.new_chunks and #queue.new_chunks or 0 do
    local chunk = queue.new_chunks[i]
    add_chunk(queue, chunk.sort_key, chunk.job_count, chunk.ids)
  end
  queue.chunk_removals, queue.new_chunks = false, false
end

-- Returns the first chunks between two bounds: enough to contain job_count jobs, or all of them.
local function get_chunk_range(queue, min_bound, max_bound, job_count)
  local chunks = {}
  while job_count > 0 do
    local limit = math.ceil(2 * job_count / CHUNK_CAPACITY) + 1
    local page = get_index_range(queue, min_bound, max_bound, limit)
    for _, member in ipairs(page) do
      if job_count > 0 then chunks[#chunks + 1], job_count = member, job_count - byte(member, SORT_KEY_SIZE + 1) end
    end
    if #page < limit then break end
    min_bound = '(' .. page[limit]
  end
  return chunks
end
