-- The request and reply format of the general get, put and delete scripts. The items of a batch
-- are independent: one that is corrupt fails alone.
--
-- A row is ROW_FORMAT followed by the item's declared tags, each as an index into KEYS and a name.
-- The tags to write come first, and then those of the stored value.

-- include: common/time
-- include: common/errors

-- The indexes into KEYS of the value, its user index and its staged list (0 for none); the sizes
-- of the channel that prefixes the key and of the ID that ends it; flags; the new and the expected
-- version; creation time, deadline, lifetime and idle timeout; the token hash with its size; and
-- the number of tags to write and of declared tags.
local ROW_FORMAT = '<HHHHHBc8c8ddddBc0HH'
local FLAG_TOUCH, FLAG_NO_DATA, FLAG_PENDING, FLAG_CONDITIONAL = 1, 2, 4, 8
local FLAG_KEEP_TIMES, FLAG_AS_LIST, FLAG_PREFETCHED, FLAG_INLINE = 16, 32, 64, 128

local STATUS_NO, STATUS_YES = 0, 1
local STATUS_CORRUPT = -1 -- the detail is the error message
-- These statuses mean that nothing changed, and that the client must send the item again.
local STATUS_NEEDS_TAGS = -2 -- the stored value has an undeclared tag; the detail is its header
local STATUS_NEEDS_SIZE = -3 -- the stored value is large; the detail is its size
local STATUS_NEEDS_INLINE = -4 -- the staged list is missing
local STATUS_KEY_DELETED = -5 -- an earlier item deleted one of this item's keys

-- The keys that this script has deleted, or given an expiry that is already due. While their slot
-- migrates, another command on one of them would abort the script.
local deleted_keys = {}

local function delete_key(key)
  deleted_keys[key] = call('UNLINK', key) == 1
end

local function get_item_id(item) return string.sub(item.key, #item.key - item.id_size + 1) end

-- Calls handle_item for each row of ARGV[1], and returns the status and the detail of each. One
-- item table is reused for all rows, since allocating tables costs more than the commands do.
local function run_batch(handle_item)
  local item = {
    number = 0, key = '', index_key = false, staged_key = false, channel_size = 0, id_size = 0, flags = 0,
    version = '', if_version = '', created = 0, deadline = 0, lifetime = 0, idle = 0, token_hash = '',
    tag_count = 0, tag_names = {},
    tag_keys = {}, -- by tag name
    declared_by = {}, -- by tag name: the number of the last item that declared the tag
  }
  local rows, position, reply, number = ARGV[1], 1, {}, 0
  while position <= #rows do
    local key, index_key, staged_key, declared_count
    key, index_key, staged_key, item.channel_size, item.id_size, item.flags, item.version, item.if_version,
      item.created, item.deadline, item.lifetime, item.idle, item.token_hash, item.tag_count, declared_count,
      position = struct.unpack(ROW_FORMAT, rows, position)
    key, index_key, staged_key, number = KEYS[key], KEYS[index_key] or false, KEYS[staged_key] or false, number + 1
    item.key, item.index_key, item.staged_key, item.number = key, index_key, staged_key, number
    local has_deleted_key = deleted_keys[key] or deleted_keys[index_key]
    for i = 1, declared_count do
      local key_index, name
      key_index, name, position = struct.unpack('<HHc0', rows, position)
      item.tag_names[i], item.tag_keys[name], item.declared_by[name] = name, KEYS[key_index], number
      has_deleted_key = has_deleted_key or deleted_keys[KEYS[key_index]]
    end

    local ok, status, detail = true, STATUS_KEY_DELETED, 0
    if not has_deleted_key then ok, status, detail = pcall(handle_item, item) end
    if not ok then status, detail = STATUS_CORRUPT, require_corrupt(status) end
    if staged_key and status ~= STATUS_YES then call('UNLINK', staged_key) end
    reply[2 * number - 1], reply[2 * number] = status, detail or 0
  end
  return reply
end
