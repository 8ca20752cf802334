-- include: common/publish
-- include: value/batch
-- include: value/tags

-- Notifies the callers that wait for the item's key.
local function publish_change(item)
  publish(string.sub(item.key, 1, item.channel_size), get_item_id(item))
end

-- Deletes the item's key and its index member. value is nil if the key is absent or corrupt.
local function remove_value(item, value)
  delete_key(item.key)
  if value then release_tags(item, value) end
  local index_key = item.index_key
  if index_key then -- pcall, since an index of another type must not prevent the deletion
    local is_last_member = redis.pcall('ZCARD', index_key) == 1
    deleted_keys[index_key] = redis.pcall('ZREM', index_key, get_item_id(item)) == 1 and is_last_member
  end
  if value and value.is_pending then publish_change(item) end
end
