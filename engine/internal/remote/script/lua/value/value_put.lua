-- Writes values.
--
-- KEYS     the distinct keys of the values, their indexes, their tags and their staged lists
-- ARGV[1]  a row for each item, as batch.lua describes
-- ARGV[2]  a random version for the tags that this call creates
-- ARGV[3…] the data of each item, which is empty if it is staged
-- Reply    a status and a detail for each item: STATUS_YES, or STATUS_NO if the expected version
--          did not match or the deadline has passed

-- include: value/load
-- include: value/remove

local MAX_PRUNED_MEMBERS = 100

-- Adds the item to its index with deadline as the score, and removes some expired members. A
-- score never decreases, so no member moves behind the cursor of value_list.lua.
local function add_to_index(item, deadline)
  local index_key, score = item.index_key, format_integer(deadline)
  call('ZADD', index_key, 'GT', score, get_item_id(item))
  if call('PEXPIREAT', index_key, score, 'NX') == 1 then return end -- the index is new
  call('PEXPIREAT', index_key, score, 'GT')
  local expired_count = call('ZCOUNT', index_key, '-inf', format_integer(now_ms))
  if expired_count > 0 then call('ZREMRANGEBYRANK', index_key, 0, math.min(expired_count, MAX_PRUNED_MEMBERS) - 1) end
end

-- Stores a value until expires_at, or without expiry if that is zero.
local function write_value(item, header, data, expires_at)
  local key, staged_key = item.key, item.staged_key
  if staged_key or bit.band(item.flags, FLAG_AS_LIST) > 0 then
    if staged_key then
      call('LPUSH', staged_key, header)
      call('RENAME', staged_key, key)
    else -- FLAG_AS_LIST is never set on a sharded server, so the key can be deleted and then used again
      call('UNLINK', key)
      call('RPUSH', key, header, #data, data)
    end
    if expires_at > 0 then call('PEXPIREAT', key, format_expiry(expires_at)) else call('PERSIST', key) end
  elseif expires_at > 0 then
    call('SET', key, header .. data, 'PXAT', format_expiry(expires_at))
  else
    call('SET', key, header .. data)
  end
  deleted_keys[key] = expires_at > 0 and expires_at <= now_ms + 1
end

-- The stored state of the current item's tags, which load_item_tags passes to extend_item_tags.
local tag_versions, tag_expiries, persistent_counts = {}, {}, {}

-- Reads the tags that the item writes, and returns their part of its header.
local function load_item_tags(item)
  local encoded_tags = {}
  for i = 1, item.tag_count do
    local name = item.tag_names[i]
    local version, expires_at, persistent_count = load_tag(item.tag_keys[name])
    tag_versions[i], tag_expiries[i], persistent_counts[i] = version or ARGV[2], expires_at or 0, persistent_count or 0
    encoded_tags[i] = struct.pack('<c8Hc0', tag_versions[i], #name, name)
  end
  return table.concat(encoded_tags)
end

-- Keeps the item's tags until deadline plus a sixteenth of the TTL. That margin lets most later
-- puts skip the write.
local function extend_item_tags(item, deadline)
  for i = 1, item.tag_count do
    local key = item.tag_keys[item.tag_names[i]]
    if deadline == 0 then
      save_tag(key, tag_versions[i], tag_expiries[i], persistent_counts[i] + 1)
    elseif deadline > tag_expiries[i] then
      save_tag(key, tag_versions[i], deadline + math.floor((deadline - now_ms) / 16), persistent_counts[i])
    end
  end
end

return run_batch(function(item)
  if item.staged_key and call('LLEN', item.staged_key) ~= 2 then return STATUS_NEEDS_INLINE end
  local old, is_conditional = load_value(item.key, HEADER_END), bit.band(item.flags, FLAG_CONDITIONAL) > 0
  local live_version = ABSENT_VERSION
  if old and (is_conditional or old.deadline == 0) then -- only these cases use the old value's tags
    if has_undeclared_tag(item, old) then return STATUS_NEEDS_TAGS, get_header(old) end
    if is_live(item, old) then live_version = old.version end
  end
  if is_conditional and live_version ~= item.if_version then return STATUS_NO end

  local created, deadline, idle = item.created > 0 and item.created or now_ms, item.deadline, item.idle
  if deadline == 0 and item.lifetime > 0 then deadline = now_ms + item.lifetime end
  local keeps_times = bit.band(item.flags, FLAG_KEEP_TIMES) > 0
  if keeps_times then created, deadline, idle = old.created, old.deadline, old.idle end
  if deadline > 0 and deadline <= now_ms then return STATUS_NO end

  local flags, encoded_tags = bit.band(item.flags, FLAG_PENDING) > 0 and STORED_PENDING or 0, ''
  if item.tag_count > 0 then flags, encoded_tags = flags + STORED_TAGGED, load_item_tags(item) end
  -- This is the first write, and the last command that can fail on a key of another type.
  if item.index_key and not keeps_times then add_to_index(item, deadline) end
  extend_item_tags(item, deadline)
  if old then release_tags(item, old) end
  local header = struct.pack(HEADER_FORMAT, VALUE_MAGIC, flags, MIN_HEADER_SIZE + #item.token_hash + #encoded_tags,
    item.version, created, deadline, idle, #item.token_hash, item.token_hash, item.tag_count) .. encoded_tags
  local expires_at = keeps_times and call('PEXPIRETIME', item.key) + 1 or get_expiry(deadline, idle)
  write_value(item, header, ARGV[2 + item.number], expires_at)
  if old and old.is_pending and old.version ~= item.version then publish_change(item) end
  return STATUS_YES
end)
