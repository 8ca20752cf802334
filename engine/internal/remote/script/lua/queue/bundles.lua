-- Jobs that are enqueued together, under generated IDs that differ only in the last character,
-- are stored as a bundle: one list entry, one record and one body, all under the first ID. The
-- record ends in the ID suffixes, and the body has each job's body after its length. A bundle
-- that is claimed and succeeds as a whole costs the server little more than one job. Any other
-- outcome unpacks it into ordinary jobs.
--
-- An enqueue that is resent after its nonces have expired can store a job twice. So before a
-- bundled job gets a hash field of its own, it is dropped if that field exists.
-- include: queue/job
-- include: queue/write_buffer

local function get_bundled_ids(first_id, id_suffixes)
  local ids, prefix = unpack_array('c1', #id_suffixes, id_suffixes, 1), sub(first_id, 1, -2)
  for i = 1, #ids do ids[i] = prefix .. ids[i] end
  return ids
end

local function get_bundled_bodies(id_suffixes, body) return (unpack_array('Hc0', #id_suffixes, body, 1)) end

-- Returns the position in a bundle's body that is count jobs after position, or nil if the body
-- ends too early.
local function skip_bundled_bodies(body, position, count)
  for _ = 1, count do
    local low, high = byte(body, position, position + 1)
    if not high then return nil end
    position = position + 2 + low + 256 * high
  end
  return position
end

-- Reports whether body has the structure that job's record declares.
local function is_body_valid(job, body)
  if not body then return false end
  if is_bundle(job) then return skip_bundled_bodies(body, 1, #job.id_suffixes) == #body + 1 end
  return job.enqueued_at ~= 0 or #body >= INLINE_HEADER_SIZE
end

-- Stores a bundle without the count jobs that follow its first offset jobs. Returns the part of
-- body that was removed, and the first ID ('' if none) and the number of the jobs that remain.
-- The caller updates the list entry or the chunk.
local function remove_from_bundle(queue, bundle, body, offset, count)
  local from = skip_bundled_bodies(body, 1, offset)
  local to = skip_bundled_bodies(body, from, count)
  local id_suffixes = sub(bundle.id_suffixes, 1, offset) .. sub(bundle.id_suffixes, offset + count + 1)
  local removed_body, remaining_body = sub(body, from, to - 1), sub(body, 1, from - 1) .. sub(body, to)
  while id_suffixes ~= '' do
    local first_id = sub(bundle.id, 1, -2) .. sub(id_suffixes, 1, 1)
    if offset > 0 or call('HEXISTS', queue.bodies_key, first_id) == 0 then
      set_record(queue, first_id, sub(bundle.record, 1, RECORD_SIZE) .. id_suffixes)
      set_body(queue, first_id, remaining_body)
      return removed_body, first_id, #id_suffixes
    end
    id_suffixes, remaining_body = sub(id_suffixes, 2), sub(remaining_body, skip_bundled_bodies(remaining_body, 1, 1) or 1)
  end
  return removed_body, '', 0
end

-- Turns a running or completed bundle into an ordinary chunk, flushes, and returns the chunk's
-- IDs. Returns nil, and changes nothing, if the bundle's body is malformed.
local function unpack_bundle(queue, bundle)
  local body = call('HGET', queue.bodies_key, bundle.id)
  if not is_body_valid(bundle, body) then return nil end
  local ids, bodies = get_bundled_ids(bundle.id, bundle.id_suffixes), get_bundled_bodies(bundle.id_suffixes, body)
  local duplicates = call('HMGET', queue.bodies_key, '', unpack(ids, 2))
  local record, job_count = sub(bundle.record, 1, RECORD_SIZE), 0
  for i, id in ipairs(ids) do
    if i > 1 and duplicates[i] then
      ids[i] = ''
    else
      job_count = job_count + 1
      set_record(queue, id, record)
      set_body(queue, id, bodies[i])
    end
  end
  remove_chunk(queue, encode_chunk(bundle.sort_key, #bundle.id_suffixes, bundle.id))
  add_chunk(queue, bundle.sort_key, job_count, ids)
  flush_writes(queue)
  return ids
end

-- Returns the bundle that a chunk stands for, or nil if its record does not match the chunk.
local function load_bundle(queue, member, first_id)
  local bundle = decode_job(first_id, call('HGET', queue.records_key, first_id))
  return bundle and encode_chunk(bundle.sort_key, #bundle.id_suffixes, first_id) == member and bundle or nil
end

-- Returns a chunk's IDs, unpacking it first if it is a bundle. A corrupt bundle becomes a chunk
-- of its first ID alone, which the caller then finds to be a corrupt job.
local function unpack_chunk(queue, member)
  local first_id = decode_chunk(queue, member)
  if type(first_id) == 'table' then return first_id end
  local bundle = load_bundle(queue, member, first_id)
  local ids = bundle and unpack_bundle(queue, bundle)
  if ids then return ids end
  remove_chunk(queue, member)
  add_chunk(queue, sub(member, 1, SORT_KEY_SIZE), 1, { first_id })
  flush_writes(queue)
  return { first_id }
end
