-- Follows shard.lua in every script that works on a shard's queue: its keys, and its entries.
--
-- An entry is known by its place: bytes for its host, priority and turn, which sort in lease order
-- within a host. An entry is one member of a sorted set, and that is all the memory that it takes
-- while it is ready. The member starts with the place, so the set doubles as a table of entries.

local ready = next_key()        -- entries that can be leased when their host allows
local aside = next_key()        -- the other pending entries: each is in one of the next four
local leased = next_key()       -- places, scored by the time that their lease ends
local waiting = next_key()      -- places, scored by the time that they become ready
local suspects = next_key()     -- places of which a worker holds one at a time
local blocked = next_key()      -- places, scored by their hold, negated: see `Policy::hold_on`
local holders = next_key()      -- place -> who holds its lease
local failed = next_key()       -- entries that are parked
local failed_keys = next_key()  -- an index of `failed`: each entry's digest, and then its place
local revisits = next_key()     -- entries, each after the time at which it is due
local revisit_of = next_key()   -- digest -> the time and place of its key's one waiting revisit
local large = next_key()        -- place -> the rest of a body that is too long to move about
-- A key that never exists. It has a Cluster refuse the whole script while the slot is being moved.
-- Otherwise the script could empty a set, be sent to the other node for it, and stop half way.
next_key()

local HOST_BYTES, PLACE_BYTES, DIGEST_BYTES, TIME_BYTES = 8, 19, 16, 7
local LONGEST_INLINE_BODY = 512
local LAST_NUMBER = 2 ^ 48 - 1
-- As a limit or a time: none.
local NEVER = 2 ^ 53

local pack, unpack_struct = struct.pack, struct.unpack
local clock = call('TIME')
-- In milliseconds. The fraction keeps a delay from being cut short by rounding.
local now = clock[1] * 1000 + clock[2] / 1000

local function next_number()
  return tonumber(next_arg())
end

-- A full server refuses a script whose first write could add, and lets any other run to its end.
local function run_even_if_full()
  call('HDEL', header, '')
end

-- A batch is a command that gathers arguments, since most of a call's cost is the call itself.
local function flush(batch)
  if #batch == 2 then return end
  call(unpack(batch))
  for index = #batch, 3, -1 do batch[index] = nil end
end

local function append(batch, first, second)
  local length = #batch
  batch[length + 1], batch[length + 2] = first, second
  if length > 2000 then flush(batch) end
end

local function place_of(entry)
  return entry:sub(1, PLACE_BYTES)
end

local function find(set, place)
  local entry = call('ZRANGEBYLEX', set, '[' .. place, '+', 'LIMIT', '0', '1')[1]
  return entry and entry:sub(1, #place) == place and entry
end

-- In the place of a count of losses: none, though its last worker vanished.
local EXCUSED = 128

-- `losses` counts the workers in a row that vanished while they held the entry. The note has its
-- attempts and the last reason. If the body's first byte is odd, the digest follows it. Otherwise
-- the digest is the URL's own, which only a client can work out.
local function join(place, losses, note, body)
  return place .. pack('>BH', losses, #note) .. note .. body
end

local function split(entry)
  local losses, note, body_start = unpack_struct('>BHc0', entry, PLACE_BYTES + 1)
  return losses, note, entry:sub(body_start)
end

local function key_bytes(first_byte)
  return 1 + first_byte % 2 * DIGEST_BYTES
end

-- Returns what of a body stays in its entry.
local function stow(place, body)
  if #body <= LONGEST_INLINE_BODY then return body end
  local kept = key_bytes(body:byte())
  call('HSET', large, place, body:sub(kept + 1))
  return body:sub(1, kept)
end

local function is_stowed(entry)
  local body_start = PLACE_BYTES + 4 + unpack_struct('>H', entry, PLACE_BYTES + 2)
  return #entry < body_start + key_bytes(entry:byte(body_start))
end

local function discard_body(entry)
  if is_stowed(entry) then call('HDEL', large, place_of(entry)) end
end

-- Empty if the entry does not spell it out.
local function digest_of(entry)
  local _, _, body = split(entry)
  return body:sub(2, key_bytes(body:byte()))
end

local function with_digest(entry, digest)
  local losses, note, body = split(entry)
  if digest == '' or body:byte() % 2 == 1 then return entry end
  return join(place_of(entry), losses, note, string.char(body:byte() + 1) .. digest .. body:sub(2))
end

-- An entry as a client reads it, and its size.
local function row_of(entry, due)
  if is_stowed(entry) then entry = entry .. (call('HGET', large, place_of(entry)) or '') end
  return { entry, due or 0 }, #entry
end

local function time_prefix(time)
  return pack('>I7', math.min(time, NEVER))
end

-- Takes an entry out of `revisits` by its time and place, and returns it if it was there.
local function take_revisit(time_and_place)
  local member = find(revisits, time_and_place)
  if not member then return nil end
  call('ZREM', revisits, member)
  local entry = member:sub(TIME_BYTES + 1)
  local digest = digest_of(entry)
  if digest ~= '' and call('HGET', revisit_of, digest) == time_and_place then
    call('HDEL', revisit_of, digest)
  end
  return entry
end
