-- Drops, retries or blocks each entry, if it is still in a state that allows that.

local action = next_arg()
run_even_if_full()

local reply = answer_each(function()
  -- The number is the time at which a revisit is due, or the hold of an entry to block.
  local place, number = next_arg(), next_number()
  local entry
  if action == 'drop' then
    entry = take_ready(place) or take_aside(place) or take_failed(place)
      or take_revisit(time_prefix(number) .. place)
    if entry then discard_body(entry) end
  elseif action == 'retry' then
    entry = take_failed(place)
    if entry then make_ready(host_of(place), join(place, 0, '', select(3, split(entry)))) end
  else
    entry = take_ready(place)
    if entry then block(host_of(place), entry, number) end
  end
  return entry
end)

call('HINCRBY', header, 'arrivals', 1)
save()
return reply
