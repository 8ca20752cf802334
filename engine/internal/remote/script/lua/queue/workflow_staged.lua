-- A staged step is only a field of the marks hash, so no other script sees it. The field holds the
-- priority, max attempts, the earliest start, the retention, the encoded group, and then the body.
local STAGED_PREFIX, STAGED_HEADER, MIN_STAGED_SIZE = 'ws', '<BdddHc0', 27
