-- The registry is a hash that the queues of one partition share. It lists them, and has their
-- pauses and schedules, which outlive Clear.
-- include: queue/format

-- The field prefixes of a schedule's last run time and of its cron expression.
local LAST_RUN_PREFIX, EXPRESSION_PREFIX = 's', 'e'

local function is_paused(queue) return call('HGET', queue.registry_key, 'q' .. queue.name) == 'paused' end

local function get_schedule_field(queue, prefix, schedule) return pack('>c1Hc0c0', prefix, #queue.name, queue.name, schedule) end
