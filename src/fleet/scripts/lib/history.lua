-- Follows transit.lua in the scripts that change the history. `history/record.rs` describes a record.
--
-- A key's record is in the shard of its digest, and is written by the script that marks the key.
-- What befalls its entry later happens in the shard of its host. So the script that changes the entry
-- sends an event, which travels as an entry does.

-- The depth, the pointer, the shorter path and the links. The outcome follows them.
local RECORD = '>I4Bc0Hc0I4c0'
-- An outcome's rank, time and reason. The ranks below that of a done page are those of refusals.
local OUTCOME, DONE = '>BI6Hc0', 3

local function parse_record(bytes)
  local depth, pointer, path, links, rest = unpack_struct(RECORD, bytes)
  return { depth = depth, pointer = pointer, path = path, links = links, outcome = bytes:sub(rest) }
end

local function pack_record(r)
  return pack(RECORD, r.depth, #r.pointer, r.pointer, #r.path, r.path, #r.links, r.links) .. r.outcome
end

-- No record of the shard is deeper, so most links need no look to know that they are no shorter path.
local deepest = tonumber(call('HGET', header, 'deepest') or 0)

-- An address is a page of the history and a field in it.
local function read_record(address)
  local bytes = call('HGET', address.page, address.field)
  return bytes and parse_record(bytes)
end

local function write_record(address, record)
  if record.pointer == '' and record.outcome == '' then return call('HDEL', address.page, address.field) end
  if record.depth > deepest then
    deepest = record.depth
    call('HSET', header, 'deepest', deepest)
  end
  call('HSET', address.page, address.field, pack_record(record))
end

-- Only a revisit needs the time at which it is due to be found.
local function pointer_to(shard, place, due)
  return pack('>Bc19I6', shard, place, now) .. (due and due > 0 and time_prefix(due) or '')
end

-- A record that a client has made, with the time in its outcome.
local function dated(bytes)
  local record = parse_record(bytes)
  if record.outcome ~= '' then
    record.outcome = record.outcome:sub(1, 1) .. pack('>I6', now) .. record.outcome:sub(8)
  end
  return record
end

-- The address of a link's record, and the link's depth. Nil in a fleet without a history.
local function next_address()
  local field = next_arg()
  if field ~= '' then return { page = next_key(), field = field, depth = next_number() } end
end

local function note_queued(address, shard, place, due)
  local pointer = pointer_to(shard, place, due)
  write_record(address, { depth = address.depth, pointer = pointer, path = '', links = '', outcome = '' })
end

local function is_shorter_path(address)
  local record = address.depth < deepest and read_record(address)
  return record and address.depth < record.depth
end

-- A link may be met a million times. Its refusal is written only if that is its first, is firmer
-- than the last, or is as firm and on a shorter path. One that has no page may bring a new reason.
local function note_refusal(address, refusal, has_page)
  local old, new = read_record(address), dated(refusal)
  -- The entry of a key that was forgotten is still in the queue.
  if old and old.pointer ~= '' then return end
  if old and old.outcome:byte() < DONE then
    local old_rank, _, old_reason = unpack_struct(OUTCOME, old.outcome)
    local rank, _, reason = unpack_struct(OUTCOME, new.outcome)
    local is_firmer = rank > old_rank or rank == old_rank and new.depth < old.depth
    if not is_firmer and (has_page or reason == old_reason) then return end
  end
  write_record(address, new)
end

local function time_of(outcome)
  return outcome == '' and -1 or unpack_struct('>I6', outcome, 2)
end

-- Takes in what became of the entry at `place`. An event may come late, or twice, and its key may
-- have been queued again meanwhile.
local function apply_event(address, place, new)
  local old = read_record(address)
  if old then
    local is_own = old.pointer == '' or old.pointer:sub(2, 1 + PLACE_BYTES) == place
    local replaces_revisit = new.pointer ~= '' and new.outcome ~= '' and old.outcome ~= ''
    if not (is_own or replaces_revisit) then new.pointer = old.pointer end
    if new.outcome == '' or time_of(new.outcome) < time_of(old.outcome) then
      new.links, new.outcome = old.links, old.outcome
    end
    if old.path ~= '' and old.depth < new.depth then new.depth, new.path = old.depth, old.path end
  end
  write_record(address, new)
end

-- A record, and where it belongs. Nil if the history is to hear nothing.
local function next_event()
  local bytes = next_arg()
  if bytes == '' then return nil end
  local event = { record = dated(bytes), shard = next_number(), page_name = next_arg(), field = next_arg() }
  if event.shard == this_shard then event.page = next_key() end
  return event
end

-- The entry that was at `place` is now at `new_place`, or else is gone.
local function send_event(event, place, new_place, due)
  if new_place then event.record.pointer = pointer_to(this_shard, new_place, due) end
  if event.page then return apply_event(event, place, event.record) end
  send(event.shard, place, 'h', 0, 0, event.page_name, event.field, pack_record(event.record))
end
