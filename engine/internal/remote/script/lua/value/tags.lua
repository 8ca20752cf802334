-- Tags and liveness. A value records the version that each of its tags had when it was written,
-- and is live only while the tags still have those versions. Invalidate deletes a tag, and
-- versions are random, so a recreated tag restores no value.

-- include: common/errors
-- include: value/expiry
-- include: value/batch

-- A tag is the magic bytes, its version, a time by which all its values with a deadline have
-- expired, and the number of its values without a deadline.
local TAG_MAGIC, TAG_SIZE = 'bt\1', 27

-- Returns the version, the expiry and the count of persistent values of the tag at key, or nil.
local function load_tag(key)
  local bytes = call('GET', key)
  if not bytes then return nil end
  if #bytes ~= TAG_SIZE or string.sub(bytes, 1, 3) ~= TAG_MAGIC then raise_corrupt(nil, 'a tag has an unknown format') end
  return struct.unpack('<c8dd', bytes, 4)
end

local function save_tag(key, version, expires_at, persistent_count)
  local bytes = struct.pack('<c3c8dd', TAG_MAGIC, version, expires_at, persistent_count)
  if persistent_count > 0 then
    call('SET', key, bytes)
  elseif expires_at > now_ms then
    call('SET', key, bytes, 'PXAT', format_integer(expires_at))
  else
    delete_key(key)
  end
end

-- Reports whether value has a tag whose key the item did not declare in KEYS.
local function has_undeclared_tag(item, value)
  for i = 1, value.tag_count do
    if item.declared_by[value.tag_names[i]] ~= item.number then return true end
  end
  return false
end

-- Reports whether the item's index, if it has one, contains value, and no tag of value has been
-- invalidated. It reads every tag, so that a corrupt one raises an error before any write.
local function is_live(item, value)
  local is_valid = not item.index_key or call('ZRANK', item.index_key, get_item_id(item)) ~= false
  for i = 1, value.tag_count do
    if load_tag(item.tag_keys[value.tag_names[i]]) ~= value.tag_versions[i] then is_valid = false end
  end
  return is_valid
end

-- Decrements the count of persistent values in the tags of a deleted or replaced value, so that
-- they can expire. It skips corrupt tags.
local function release_tags(item, value)
  if value.deadline > 0 then return end
  for i = 1, value.tag_count do
    local key = item.tag_keys[value.tag_names[i]]
    local ok, version, expires_at, persistent_count = pcall(load_tag, key)
    if not ok then
      require_corrupt(version)
    elseif version == value.tag_versions[i] then
      save_tag(key, version, expires_at, persistent_count - 1)
    end
  end
end
