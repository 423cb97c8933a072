-- Follows hosts.lua in the scripts that bring entries into the queue.
--
-- A key is marked in the shard of its digest, and its entry is queued in the shard of its host.
-- Where these differ, the script that marks the key leaves the entry in its own outbox, as a parcel.
-- The client delivers the parcel and then clears the outbox. If it dies first, another client does.

local outbox, sent = next_key(), next_key() -- batch -> its parcels; batches, scored by their time
local this_shard, is_one_of_many, newest_first = next_number(), next_arg() == '1', next_arg() == '1'

-- The shard, place, state, time at which it is due, losses, host's name, note and body. An event for
-- the history has the state `h`, and its page, field and record for the last three.
local PARCEL = '>Bc19c1dBI4c0I4c0I4c0'

-- A revisit's body has a digest, and then an interval. A first visit that was put off has no interval.
local function digest_if_revisit(body)
  local has_both = body:byte() % 4 == 3 and body:byte(2 + DIGEST_BYTES) > 0
  return has_both and body:sub(2, 1 + DIGEST_BYTES)
end

local function replace_revisit(digest, time_and_place)
  local old = call('HGET', revisit_of, digest)
  local entry = old and take_revisit(old)
  if entry then discard_body(entry) end
  call('HSET', revisit_of, digest, time_and_place)
end

local function admit(place, state, due, losses, name, note, body)
  local digest = state == 'r' and digest_if_revisit(body)
  if digest then replace_revisit(digest, time_prefix(due) .. place) end
  local host, entry = host_of(place, name), join(place, losses, note, stow(place, body))
  if state == 'p' then
    make_pending(host, entry, due)
  elseif state == 'f' then
    park(host, entry)
  else
    call('ZADD', revisits, '0', time_prefix(due) .. entry)
  end
end

local parcels, pending_parcels = {}, 0

local function send(shard, place, state, due, losses, name, note, body)
  if shard == this_shard then return admit(place, state, due, losses, name, note, body) end
  parcels[#parcels + 1] = pack(PARCEL, shard, place, state, due, losses, #name, name, #note, note, #body, body)
  if state == 'p' then pending_parcels = pending_parcels + 1 end
end

local pushes, saved_pushes

-- A failover can take a shard's count back, while other shards keep the entries that it numbered. A
-- new entry with such a number would pass for one that was delivered before, and be lost. So the
-- count keeps up with the clock, which runs faster than a shard pushes.
local NUMBERS_A_MILLISECOND, START_OF_2026 = 64, 1767225600000
local clock_number = math.floor((now - START_OF_2026) * NUMBERS_A_MILLISECOND)

-- Numbers an entry. The count also tells a worker that is about to end that it must not.
local function count_push(follows_clock)
  saved_pushes = saved_pushes or tonumber(call('HGET', header, 'pushes') or 0)
  pushes = math.max(pushes or saved_pushes, (is_one_of_many or follows_clock) and clock_number or 0) + 1
  return pushes
end

local function next_turn(follows_clock)
  local number = count_push(follows_clock)
  return pack('>I6B', newest_first and LAST_NUMBER - number or number, this_shard)
end

-- Stands in for `save`. Returns the name of the batch to deliver, and its parcels.
local function dispatch()
  local batch, contents = '', table.concat(parcels)
  if #parcels > 0 then batch = pack('>I6I4', count_push(), pending_parcels) end
  if pushes then call('HINCRBY', header, 'pushes', pushes - saved_pushes) end
  if #parcels > 0 then
    call('HSET', outbox, batch, contents)
    call('ZADD', sent, now, batch)
    call('HINCRBY', header, 'in-transit', pending_parcels)
  end
  save()
  return batch, contents
end
