-- Makes some changes if they are in time and within the given limits, and notes the pages that they
-- belong to as finishing. Tells whether it did, and how many values and bytes the changes make.

local finishing = next_key()
local deadline, most_values, most_bytes = tonumber(next_arg()), tonumber(next_arg()), tonumber(next_arg())
local changes = read_changes()
local count, bytes = measure(changes)

-- If the changes are there already, this is the second try of a call whose reply was lost.
local function is_repeat()
  for _, change in ipairs(changes) do
    if call('HGET', values, change.name) ~= change.value then return false end
  end
  return #changes > 0 and more_args()
end

local clock = call('TIME')
local is_in_time = clock[1] * 1000 + clock[2] / 1000 < deadline or is_repeat()
if not is_in_time or count > most_values or bytes > most_bytes then return { 0, count, bytes } end

-- A full server must still retire pages. It lets a script go on whose first write could not add.
if more_args() then call('HDEL', header, '') end
apply(changes)
while more_args() do
  call('HSET', finishing, next_arg(), next_arg())
end
return { 1, count, bytes }
