-- Follows queue.lua: the record of each host, and which host may be asked next.
--
-- A host with a ready entry is filed in `turns` if it may be asked now, and otherwise on the shelf
-- for what it waits for. A lease looks only at `turns` and at the near end of each shelf, so hosts
-- that wait cost it nothing. Workers may bring different terms: a shelf is therefore scored by a
-- fact about the host, and each worker takes off it what its own terms let go.

local hosts = next_key() -- id -> record
local turns = next_key() -- each host's first ready place, host last: sorted in lease order
local SHELVES = {
  next_key(), -- scored by its last lease: it waits for the usual delay
  next_key(), -- scored by the end of its own delay, rest or pause
  next_key(), -- scored by its leases: it is at the usual limit
  next_key(), -- scored by its pages done and out: it is at the usual quota
}
local PACED, RESTING, FULL, CAPPED, IN_TURN = 1, 2, 3, 4, 5
-- These two need no shelf: only the end of a lease, or a new setting, lets such a host go.
local IDLE, HELD = 0, 6
local UNSET = -1
-- Bits of a host's `failures`, as in outage.rs.
local OUTAGE, DOWN = 2 ^ 31, 2 ^ 30

local function is_down(host)
  return host.failures >= OUTAGE + DOWN
end

-- The terms, for hosts that have no setting of their own.
local policy_version, usual_delay, usual_per_host = next_number(), next_number(), next_number()
local usual_quota = next_number()
local losses_to_suspect, losses_to_park = next_number(), next_number()

-- The version of the fleet's rules and defaults, if the caller's is behind. A caller that is ahead
-- brings the news, so it spreads even if whoever made the change was killed.
local function newer_policy()
  local known = tonumber(call('HGET', header, 'policy-version') or 0)
  if known < policy_version then call('HSET', header, 'policy-version', policy_version) end
  return known > policy_version and known
end

local loaded, changed, held_change = {}, {}, 0

-- Most hosts have these as they stand here, and then neither their record nor their table holds
-- them. That halves the cost of reading one.
local USUAL = { __index = {
  failed = 0, blocked = 0, rest_until = 0, paused_until = 0, failures = 0,
  delay = UNSET, per_host = UNSET, quota = UNSET, last_error = '',
} }

local function unpack_host(id, record)
  local name, head, shelf, pending, out, done, held, last_lease, rare = cmsgpack.unpack(record)
  local host = setmetatable({
    id = id, name = name,
    -- The priority and turn of its first ready entry, and what of that is written in `turns`.
    head = head, filed_head = head, shelf = shelf,
    -- Leased and blocked entries are not among the pending ones. `held` is its part of the shard's.
    pending = pending, leased = out, done = done, held = held, last_lease = last_lease,
    is_changed = false,
  }, USUAL)
  if rare then
    host.failed, host.blocked, host.rest_until, host.paused_until, host.failures, host.delay,
      host.per_host, host.quota, host.last_error = unpack(rare)
  end
  return host
end

local function pack_host(h)
  local record = cmsgpack.pack(h.name, h.head, h.shelf, h.pending, h.leased, h.done, h.held, h.last_lease)
  local is_usual = h.failed + h.blocked + h.rest_until + h.paused_until + h.failures == 0
    and h.delay == UNSET and h.per_host == UNSET and h.quota == UNSET and h.last_error == ''
  return is_usual and record or record .. cmsgpack.pack({
    h.failed, h.blocked, h.rest_until, h.paused_until, h.failures, h.delay, h.per_host, h.quota,
    h.last_error,
  })
end

local function read_host(id, name)
  local host = loaded[id]
  if not host then
    host = unpack_host(id, call('HGET', hosts, id) or cmsgpack.pack(name or '', '', IDLE, 0, 0, 0, 0, 0))
    loaded[id] = host
  end
  return host
end

local function touch(host)
  if not host.is_changed then
    host.is_changed = true
    changed[#changed + 1] = host
  end
  return host
end

-- The host of a place or an entry, to be changed and then written back by `save`.
local function host_of(place, name)
  return touch(read_host(place:sub(1, HOST_BYTES), name))
end

local run_out

-- A host as a client reads it. A lease that has run out counts as pending, though it is not reaped.
local function host_row(h)
  if not run_out then
    run_out = {}
    for _, place in ipairs(call('ZRANGEBYSCORE', leased, '-inf', now)) do
      local id = place:sub(1, HOST_BYTES)
      run_out[id] = (run_out[id] or 0) + 1
    end
  end
  local dead = run_out[h.id] or 0
  return {
    h.name, { h.pending + h.blocked + dead, h.leased - dead, h.done, h.failed },
    { h.delay, h.per_host, h.quota, h.paused_until, h.rest_until, h.failures },
    math.floor(h.last_lease), h.last_error,
  }
end

-- Where a host belongs, and its score there.
local function shelf_for(host)
  local used = host.done + host.leased
  if host.paused_until >= NEVER then return HELD end
  if host.quota == UNSET then
    if used >= usual_quota then return CAPPED, used end
  elseif used >= host.quota then
    return HELD
  end

  if host.leased > 0 and host.failures >= OUTAGE then return IDLE end
  if host.per_host == UNSET then
    if host.leased >= usual_per_host then return FULL, host.leased end
  elseif host.leased >= host.per_host then
    return IDLE
  end

  local due = math.max(host.paused_until, host.rest_until)
  if host.delay > 0 then due = math.max(due, host.last_lease + host.delay) end
  if due > now then return RESTING, due end
  if host.delay == UNSET and usual_delay > 0 and host.last_lease > now - usual_delay then
    return PACED, host.last_lease
  end
  return IN_TURN
end

local leaving_turns, joining_turns = { 'ZREM', turns }, { 'ZADD', turns }

local function file(host)
  local shelf, score = shelf_for(host)
  local is_held = (shelf == HELD or shelf == CAPPED)
    and (host.paused_until >= NEVER or host.done >= (host.quota == UNSET and usual_quota or host.quota))
  local held = (is_held or is_down(host)) and host.pending or 0
  held_change, host.held = held_change + held - host.held, held
  -- With no ready entry, it is shelved only for a new quota or `revive.lua` to find it.
  if host.head == '' and not (held > 0 and (is_held or shelf == RESTING)) then shelf = IDLE end

  local old = host.shelf
  if old == IN_TURN and shelf == IN_TURN and host.head == host.filed_head then return end
  if old == IN_TURN then append(leaving_turns, host.filed_head .. host.id) end
  if old ~= shelf and SHELVES[old] then call('ZREM', SHELVES[old], host.id) end
  if shelf == IN_TURN then append(joining_turns, '0', host.head .. host.id) end
  if SHELVES[shelf] then call('ZADD', SHELVES[shelf], score, host.id) end
  host.shelf, host.filed_head = shelf, host.head
end

local becoming_ready = { 'ZADD', ready }

-- Writes all that was put off. Each script that changes a host or an entry ends with this.
local function save()
  flush(becoming_ready)
  local records = { 'HSET', hosts }
  for _, host in ipairs(changed) do
    file(host)
    append(records, host.id, pack_host(host))
    host.is_changed = false
  end
  flush(leaving_turns)
  flush(joining_turns)
  flush(records)
  if held_change ~= 0 then call('HINCRBY', header, 'held', held_change) end
  changed, held_change = {}, 0
end

local function head_of(entry)
  return entry:sub(HOST_BYTES + 1, PLACE_BYTES)
end

-- Lua's own `<` goes by the server's locale.
local function precedes(head, other)
  local high, low = unpack_struct('>I5I6', head)
  local other_high, other_low = unpack_struct('>I5I6', other)
  return high < other_high or high == other_high and low < other_low
end

-- The next four put an entry that is in no set into one, and count it.

local function make_ready(host, entry)
  append(becoming_ready, '0', entry)
  local head = head_of(entry)
  if host.head == '' or precedes(head, host.head) then host.head = head end
  host.pending = host.pending + 1
end

local function make_pending(host, entry, due)
  local is_suspect = entry:byte(PLACE_BYTES + 1) % EXCUSED >= losses_to_suspect
  if due <= now and not is_suspect then return make_ready(host, entry) end
  call('ZADD', aside, '0', entry)
  call('ZADD', is_suspect and suspects or waiting, due, place_of(entry))
  host.pending = host.pending + 1
end

local function park(host, entry)
  call('ZADD', failed, '0', entry)
  local digest = digest_of(entry)
  if digest ~= '' then call('ZADD', failed_keys, '0', digest .. place_of(entry)) end
  host.failed = host.failed + 1
end

-- A version of the rules such that only a later one can have let in an entry that is blocked.
local function holds_checked()
  return tonumber(call('HGET', header, 'holds-checked') or 0)
end

local has_blocked = false

local function block(host, entry, hold)
  -- The caller's rules may have been changed, and the holds checked, since it read them.
  if not has_blocked and policy_version < holds_checked() then
    call('HSET', header, 'holds-checked', policy_version)
  end
  has_blocked = true
  call('ZADD', aside, '0', entry)
  call('ZADD', blocked, -hold, place_of(entry))
  host.blocked = host.blocked + 1
end

-- The next three take an entry out of its set and its count, and return it if it was there.

local function take_ready(place)
  local entry = find(ready, place)
  if not entry then return nil end
  local host = host_of(place)
  call('ZREM', ready, entry)
  host.pending, host.head = host.pending - 1, head_of(find(ready, host.id) or '')
  return entry
end

local function take_aside(place)
  local entry = find(aside, place)
  if not entry then return nil end
  local host, count = host_of(place), 'pending'
  if call('ZREM', leased, place) == 1 then
    call('HDEL', holders, place)
    count = 'leased'
  elseif call('ZREM', blocked, place) == 1 then
    count = 'blocked'
  elseif call('ZREM', waiting, place) == 0 then
    call('ZREM', suspects, place)
  end
  call('ZREM', aside, entry)
  host[count] = host[count] - 1
  return entry
end

local function take_failed(place)
  local entry = find(failed, place)
  if not entry then return nil end
  local host = host_of(place)
  call('ZREM', failed, entry)
  call('ZREM', failed_keys, digest_of(entry) .. place)
  host.failed = host.failed - 1
  return entry
end
