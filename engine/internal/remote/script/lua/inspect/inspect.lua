-- Checks the ACL permissions of the current user. It executes none of the commands.
--
-- KEYS   1: a key under the prefix
-- ARGV   1: a channel under the prefix; 2..n: the command names, each with an optional
--        subcommand after a space
-- Reply  the commands that are denied, or that the server does not have

local function is_allowed(command)
  local is_pubsub = command == 'PUBLISH' or command == 'SUBSCRIBE'
  local target = is_pubsub and ARGV[1] or KEYS[1]
  local args = { target, target, target, target, target }
  local container, subcommand = command:match('^(%S+) (%S+)$')
  if container then command, args[1] = container, subcommand end
  -- Newer servers raise an error unless the argument count matches the command's arity. Older
  -- servers do not check it and must never receive too few, so try the highest count first.
  for arg_count = #args, 0, -1 do
    local is_valid_call, has_permission = pcall(redis.acl_check_cmd, command, unpack(args, 1, arg_count))
    if is_valid_call then return has_permission end
  end
  return false
end

local denied_commands = {}
for i = 2, #ARGV do
  if not is_allowed(ARGV[i]) then denied_commands[#denied_commands + 1] = ARGV[i] end
end
return denied_commands
