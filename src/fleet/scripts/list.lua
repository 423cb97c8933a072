-- Reads the next page of the pending or the failed entries, after a given place.

local set = next_arg() == 'failed' and failed or pending
local rows, bytes = {}, 0

for _, place in ipairs(call('ZRANGEBYLEX', set, '(' .. next_arg(), '+', 'LIMIT', 0, 500)) do
  rows[#rows + 1] = row_of(place)
  bytes = bytes + call('HSTRLEN', bodies, place)
  if bytes >= 2 ^ 24 then break end
end
return rows
