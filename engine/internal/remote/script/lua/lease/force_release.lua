-- Deletes every lease on one key. Waiters keep their positions and reserved permits.
--
-- KEYS   the hash
-- ARGV   the key's id
-- Reply  the number of deleted leases, or the message of a corruption that prevented any write

-- include: lease/record

-- Returns the record without its leases, and their count. It writes nothing.
local function remove_leases()
  local record = load_record(KEYS[1], ARGV[1])
  local old_count = record.holder_count
  for index = 1, #record.expiries do
    local bucket, reservations = get_bucket(record, index), {}
    for offset = 1, #bucket, HOLDER_SIZE do
      if struct.unpack('<d', bucket, offset + 24) == 0 then
        reservations[#reservations + 1] = string.sub(bucket, offset, offset + HOLDER_SIZE - 1)
      end
    end
    if bucket ~= '' then set_bucket(record, index, table.concat(reservations)) end
  end
  return record, old_count - record.holder_count
end

local is_loaded, record, released_count = pcall(remove_leases)
if not is_loaded then return require_corrupt(record) end
save_record(record)
return released_count
