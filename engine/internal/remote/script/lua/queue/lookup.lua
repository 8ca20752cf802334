-- Finds a job by its ID.
-- include: queue/bundles

local ID_ALPHABET, MAX_GENERATED_ID_LENGTH = '0123456789abcdefghijklmnopqrstuv', 27

-- Returns the job with the given ID, the bundle that contains it, or nil. For a malformed job it
-- returns a table with is_corrupt set and no state.
local function find_job(queue, id)
  local record = call('HGET', queue.records_key, id)
  local body = not record and call('HGET', queue.bodies_key, id)
  if record or body then return decode_job(id, record, body) or new_corrupt_job(queue, id) end

  -- A bundle that contains id is stored under an ID with a lower last character.
  local suffix = sub(id, -1)
  local rank = queue.has_bundles and #id <= MAX_GENERATED_ID_LENGTH and string.find(ID_ALPHABET, suffix, 1, true)
  if not rank or rank == 1 then return nil end
  local first_ids = get_bundled_ids(id, sub(ID_ALPHABET, 1, rank - 1))
  local records = call('HMGET', queue.records_key, unpack(first_ids))
  for i = #first_ids, 1, -1 do
    local bundle = records[i] and decode_job(first_ids[i], records[i])
    if bundle and string.find(bundle.id_suffixes, suffix, 1, true) then return bundle end
  end
  return nil
end

-- Like find_job, but unpacks a bundle that is not ready, and returns the single job.
local function find_unpacked_job(queue, id)
  local job = find_job(queue, id)
  if not job or not is_bundle(job) or is_ready(job) then return job end
  if is_delayed(job) or not unpack_bundle(queue, job) then return new_corrupt_job(queue, id) end
  return find_job(queue, id)
end
