-- Looks through the next page of resting hosts, and ends the rests of those that are down.

if tonumber(call('HGET', header, 'held') or 0) == 0 then return '0' end
local page = call('ZSCAN', SHELVES[RESTING], next_arg(), 'COUNT', 500)

run_even_if_full()
for index = 1, #page[2], 2 do
  local host = read_host(page[2][index])
  if is_down(host) then
    touch(host).failures = host.failures - DOWN
    host.rest_until = math.min(host.rest_until, math.floor(now))
    call('HINCRBY', header, 'arrivals', 1)
  end
end
save()
return page[1]
