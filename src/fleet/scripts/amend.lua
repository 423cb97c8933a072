-- Drops, retries, blocks or gives a new priority to each entry, if it is still in a state that allows
-- that.

local action = next_arg()
-- A drop is the way to make room, so on a full server it leaves no outcome.
local is_full = type(redis.pcall('HINCRBY', header, 'arrivals', 1)) == 'table'
run_even_if_full()

-- The entry keeps its turn, and goes on waiting for whatever it waited for.
local function move(place, new_place)
  if call('ZSCORE', leased, place) then return nil end
  local due, hold = tonumber(call('ZSCORE', waiting, place) or 0), call('ZSCORE', blocked, place)
  local entry = take_ready(place) or take_aside(place)
  if not entry then return nil end
  if is_stowed(entry) and new_place ~= place then
    call('HSET', large, new_place, call('HGET', large, place))
    discard_body(entry)
  end
  entry = new_place .. entry:sub(PLACE_BYTES + 1)
  if hold then block(host_of(place), entry, -tonumber(hold)) else make_pending(host_of(place), entry, due) end
  -- The next `take_ready` looks there for its host's first entry.
  flush(becoming_ready)
  return entry
end

local reply = answer_each(function()
  -- The number is the time at which a revisit is due, a hold, or a priority as a place has it.
  local place, number, event = next_arg(), next_number(), next_event()
  local entry, new_place
  if action == 'drop' then
    entry = take_ready(place) or take_aside(place) or take_failed(place)
      or take_revisit(time_prefix(number) .. place)
    if entry then discard_body(entry) end
    if event and is_full then event.record.outcome = '' end
  elseif action == 'retry' then
    entry, new_place = take_failed(place), place
    if entry then make_ready(host_of(place), join(place, 0, '', select(3, split(entry)))) end
  elseif action == 'prioritize' then
    new_place = place:sub(1, HOST_BYTES) .. pack('>I4', number) .. place:sub(HOST_BYTES + 5)
    entry = move(place, new_place)
  else
    entry = take_ready(place)
    if entry then block(host_of(place), entry, number) end
  end
  if entry and event then send_event(event, place, new_place) end
  return entry
end)

if is_full then call('HINCRBY', header, 'arrivals', 1) end
local batch, contents = dispatch()
return { reply[1], reply[2], batch, contents, 0 }
