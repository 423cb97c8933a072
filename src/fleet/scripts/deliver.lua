-- Queues each parcel from another shard's outbox, unless it was delivered before and is still here.
-- An event goes into the history.

local has_failed = call('EXISTS', failed) == 1
local delivered = {}

while more_args() do
  local _, place, state, due, losses, name, note, body = unpack_struct(PARCEL, next_arg())
  if state == 'h' then
    run_even_if_full()
    apply_event({ page = next_key(), field = note }, place, parse_record(body))
  else
    local is_here = delivered[place] or find(ready, place) or find(aside, place)
      or has_failed and find(failed, place)
    if not is_here then admit(place, state, due, losses, name, note, body) end
    delivered[place] = true
  end
end

call('HINCRBY', header, 'arrivals', 1)
save()
