-- Deletes values. A corrupt value is deleted too, unless the item expects a version.
--
-- KEYS     the distinct keys of the values, their indexes and their tags
-- ARGV[1]  a row for each item, as batch.lua describes
-- Reply    a status and a detail for each item: STATUS_YES if it deleted a live value that was not
--          pending, or a corrupt one

-- include: value/load
-- include: value/remove

return run_batch(function(item)
  local is_conditional = item.if_version ~= ABSENT_VERSION
  local ok, value = pcall(load_value, item.key, HEADER_END)
  if not ok then
    local message = require_corrupt(value)
    if is_conditional then return STATUS_CORRUPT, message end
    remove_value(item, nil)
    return STATUS_YES
  end
  local was_live = false
  if value then
    if is_conditional and value.version ~= item.if_version then return STATUS_NO end
    if item.token_hash ~= '' and value.token_hash ~= item.token_hash then return STATUS_NO end
    if has_undeclared_tag(item, value) then return STATUS_NEEDS_TAGS, get_header(value) end
    ok, was_live = pcall(is_live, item, value)
    if not ok then require_corrupt(was_live) end
  end
  remove_value(item, value)
  return ok and was_live and not value.is_pending and STATUS_YES or STATUS_NO
end)
