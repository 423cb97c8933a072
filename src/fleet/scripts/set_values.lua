-- Makes some changes if they are in time, and notes the pages that they belong to as finishing.
-- Tells whether it did.

local finishing = next_key()
local deadline = tonumber(next_arg())
local changes = read_changes()

-- If the changes are there already, this is the second try of a call whose reply was lost.
local function is_repeat()
  for _, change in ipairs(changes) do
    if call('HGET', values, change.name) ~= change.value then return false end
  end
  return #changes > 0 and more_args()
end

local clock = call('TIME')
local is_in_time = clock[1] * 1000 + clock[2] / 1000 < deadline or is_repeat()
if not is_in_time then return 0 end

-- A full server must still retire pages. It lets a script go on whose first write could not add.
if more_args() then call('HDEL', header, '') end
apply(changes)
while more_args() do
  call('HSET', finishing, next_arg(), next_arg())
end
return 1
