-- Reads the entry at each place, and says which state it is in. The state is empty if there is none.

local function look_for(place, revisit_due)
  local entry = find(ready, place)
  if entry then return 'pending', entry end
  entry = find(aside, place)
  if entry then
    local is_out = tonumber(call('ZSCORE', leased, place) or 0) > now
    return is_out and 'leased' or 'pending', entry, tonumber(call('ZSCORE', waiting, place) or 0)
  end
  entry = find(failed, place)
  if entry then return 'failed', entry end
  entry = revisit_due > 0 and find(revisits, time_prefix(revisit_due) .. place)
  if entry then return 'revisits', entry:sub(TIME_BYTES + 1), revisit_due end
end

local found = {}
while more_args() do
  local state, entry, due = look_for(next_arg(), next_number())
  found[#found + 1] = state and { state, (row_of(entry, due)) } or { '', { '', 0 } }
end
return found
