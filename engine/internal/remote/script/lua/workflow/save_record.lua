-- include: common/time
-- include: workflow/record

-- bollard.WorkflowRetention.
local RETENTION = 86400e6

-- Stores a record's header and outcomes, and any other fields and values. A workflow with no
-- unfinished step has finished, and its record expires.
local function save_record(key, record, revision, unfinished_count, created_at, ...)
  record[1] = struct.pack(HEADER, FORMAT_VERSION, revision, unfinished_count, created_at, unfinished_count == 0 and now or 0)
  call('HSET', key, 'header', record[1], 'outcomes', record[2], ...)
  if unfinished_count == 0 then call('PEXPIREAT', key, format_pxat(now + RETENTION)) end
end
