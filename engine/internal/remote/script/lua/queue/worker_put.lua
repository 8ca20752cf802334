-- WorkerPut: stores workers' reports. Not every supported server can expire a hash field, so each
-- report contains its expiry time, and the key expires with its last report.
--
-- KEYS: a hash for each report. ARGV: for each, the worker, the TTL and the data.
-- Reply: for each, the time, or a corruption message.
-- include: common/time
-- include: common/errors

-- A report's header is the format version, the time written and the expiry time.
local FORMAT_VERSION, HEADER, HEADER_SIZE = 1, '<Bdd', 17

local function put_report(key, worker, ttl, data)
  local previous = call('HGET', key, worker)
  if previous and string.byte(previous) ~= FORMAT_VERSION then raise_corrupt(key, 'has a report in an unknown format') end
  if ttl == 0 then return previous and call('HDEL', key, worker) end
  call('HSET', key, worker, struct.pack(HEADER, FORMAT_VERSION, now, now + ttl) .. data)
  local expires_at = format_pxat(now + ttl)
  if call('PEXPIRETIME', key) < tonumber(expires_at) then call('PEXPIREAT', key, expires_at) end
  -- Live workers delete the expired reports of workers that were killed, a sample at a time.
  local sample = call('HRANDFIELD', key, '4', 'WITHVALUES')
  for i = 1, #sample, 2 do
    local report = sample[i + 1]
    if #report >= HEADER_SIZE and string.byte(report) == FORMAT_VERSION and select(3, struct.unpack(HEADER, report)) <= now then
      call('HDEL', key, sample[i])
    end
  end
end

local reply = {}
for i = 1, #KEYS do
  local ok, err = pcall(put_report, KEYS[i], ARGV[3 * i - 2], tonumber(ARGV[3 * i - 1]), ARGV[3 * i])
  reply[i] = ok and now or require_corrupt(err)
end
return reply
