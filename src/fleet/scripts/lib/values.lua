-- The named values, which the first shard keeps.

local values = next_key()

-- Reads a count, and then as many changes: a name, whether it has a value, and the value.
local function read_changes()
  local changes = {}
  for index = 1, tonumber(next_arg()) do
    local name, is_set, value = next_arg(), next_arg() == '1', next_arg()
    changes[index] = { name = name, value = is_set and value }
  end
  return changes
end

-- Workers of format 2 hold the count of bytes against a limit.
local function apply(changes)
  if #changes == 0 then return end
  local bytes = tonumber(call('HGET', header, 'value-bytes') or 0)
  for _, change in ipairs(changes) do
    bytes = bytes - call('HSTRLEN', values, change.name) + #(change.value or '')
    if change.value then call('HSET', values, change.name, change.value) else call('HDEL', values, change.name) end
  end
  call('HSET', header, 'value-bytes', bytes)
end
