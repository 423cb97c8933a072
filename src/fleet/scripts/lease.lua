-- Leases up to `wanted` entries, which may be 0, and tells what else there is to wait for.

local outbox_times = next_key()
local wanted, ticket, term_ms = next_number(), next_arg(), next_number()
local holds_suspect, least_busy_first, may_reap = next_arg() == '1', next_arg() == '1', next_arg() == '1'
local rules_loosened, all_paused_until = next_number(), next_number()

run_even_if_full()
local newer = newer_policy()
if newer then return { newer, { 1, 0, 1, -1, 0, 0 }, {}, {} } end

if may_reap then reap_leases() end
wake_entries(waiting, '-inf', now)
wake_revisits()
wake_hosts()
save()

local rows, bytes, wait = {}, 0, NEVER
local ends = string.format('%d', now + term_ms)
local writes = { { 'ZADD', aside }, { 'ZADD', leased }, { 'HSET', holders }, { 'ZREM', ready } }

local function wait_for(time)
  wait = math.min(wait, time - now)
end

local function grant(host, entry)
  local place = place_of(entry)
  append(writes[1], '0', entry)
  append(writes[2], ends, place)
  append(writes[3], place, (holds_suspect and '1' or '0') .. pack('>dd', host.last_lease, now) .. ticket)
  host.leased, host.last_lease = host.leased + 1, now
  local row, size = row_of(entry)
  rows[#rows + 1], bytes = row, bytes + size
end

-- The entry with which a failing host is tried, as `Health::search` describes it.
local function pick_probe(host)
  local NEAR, FAR, SIGNS = 32, 1024, 2 ^ 28
  local is_probed = host.failures >= OUTAGE
  local wants_farthest = is_probed and host.failures % DOWN < SIGNS
  local most = wants_farthest and math.max(NEAR, math.min(NEAR * (host.failures % SIGNS), FAR)) or NEAR
  local entries, found = call('ZRANGEBYLEX', ready, '[' .. host.id .. host.head, '+', 'LIMIT', '0', most), nil
  while entries[#entries]:sub(1, HOST_BYTES) ~= host.id do entries[#entries] = nil end
  for _, entry in ipairs(entries) do
    local _, note = split(entry)
    if note == '' and (wants_farthest or not found) then found = entry end
  end
  return found or entries[is_probed and math.floor(now) % #entries + 1 or 1]
end

local function grant_head(host)
  local probe = host.failures > 0 and pick_probe(host)
  if probe and head_of(probe) ~= host.head then
    call('ZREM', ready, probe)
    touch(host).pending = host.pending - 1
    return grant(host, probe)
  end
  local entries = call('ZRANGEBYLEX', ready, '[' .. host.id .. host.head, '+', 'LIMIT', '0', '2')
  local following = entries[2] and entries[2]:sub(1, HOST_BYTES) == host.id and entries[2]
  touch(host).pending, host.head = host.pending - 1, head_of(following or '')
  append(writes[4], entries[1])
  grant(host, entries[1])
end

local function has_room()
  return #rows < wanted and bytes < 2 ^ 24
end

local SUSPECTS_AT_A_TIME = 100

-- Returns whether a suspect could be leased and was not.
local function lease_suspect()
  local places = call('ZRANGE', suspects, 0, SUSPECTS_AT_A_TIME - 1)
  for _, place in ipairs(places) do
    local shelf, score = shelf_for(read_host(place:sub(1, HOST_BYTES)))
    if shelf == IN_TURN then
      if not has_room() then return true end
      grant(host_of(place), take_aside(place))
      holds_suspect = true
      return save()
    end
    if shelf == PACED or shelf == RESTING then wait_for(score + (shelf == PACED and usual_delay or 0)) end
    -- To the back, or those of a host that is held would hide the rest for good.
    if #places == SUSPECTS_AT_A_TIME then call('ZADD', suspects, now, place) end
  end
end

-- The first `count` hosts of `turns` that this worker's terms allow, and the head of the last one
-- that was looked at if there are more. The others were filed under other terms, and are shelved.
local function read_turns(count)
  local members, allowed = call('ZRANGE', turns, 0, count - 1), {}
  for _, member in ipairs(members) do
    local host = read_host(member:sub(-HOST_BYTES))
    if shelf_for(host) == IN_TURN then allowed[#allowed + 1] = host else touch(host) end
  end
  return allowed, #members == count and members[count]
end

-- Keeps `line` in lease order.
local function rejoin(line, first, host)
  local low, high = first, #line + 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if precedes(line[middle].head, host.head) then low = middle + 1 else high = middle end
  end
  table.insert(line, low, host)
end

-- Both ways of leasing return whether a host in `line` could have had another lease.
local function lease_in_order(line, horizon)
  local index = 1
  while line[index] and has_room() do
    local host = line[index]
    index = index + 1
    grant_head(host)
    local may_go_on = host.head ~= '' and shelf_for(host) == IN_TURN
    if may_go_on and (not horizon or precedes(host.head, horizon)) then rejoin(line, index, host) end
  end
  return line[index] ~= nil
end

local function lease_least_busy(line)
  while line[1] and has_room() do
    local best = 1
    for index, host in ipairs(line) do
      if host.leased < line[best].leased then best = index end
      if host.leased == 0 then break end
    end
    local host = table.remove(line, best)
    grant_head(host)
    if host.head ~= '' and shelf_for(host) == IN_TURN then rejoin(line, 1, host) end
  end
  return line[1] ~= nil
end

local function lease_ready()
  -- Few hosts are busy, so this many hold all the idle ones that are needed.
  local busy = least_busy_first and wanted > 0 and call('ZCARD', leased) or 0
  local count = math.max(wanted - #rows, 1) + busy
  for _ = 1, 4 do
    local line, horizon = read_turns(count)
    local has_more = (least_busy_first and lease_least_busy or lease_in_order)(line, horizon)
    save()
    if has_more or not horizon then return has_more end
    if #rows > 0 and not has_room() then return true end
    count = math.min(count * 8, AT_A_TIME) + busy
  end
  return true
end

-- If so, the caller runs `unblock.lua`, which needs the rules.
local must_unblock = rules_loosened > 0 and holds_checked() < rules_loosened and 1 or 0
local has_more = is_behind or must_unblock == 1
if all_paused_until > now then
  wait_for(all_paused_until)
else
  has_more = not holds_suspect and lease_suspect() or has_more
  has_more = lease_ready() or has_more
end
for _, batch in ipairs(writes) do flush(batch) end

local function first_score(set)
  return tonumber(call('ZRANGE', set, 0, 0, 'WITHSCORES')[2] or NEVER)
end

local transit_age = math.max(now - first_score(outbox_times), -1)
if #rows > 0 then return { 0, { 1, 0, has_more and 1 or 0, -1, transit_age, must_unblock }, rows, parked_for_losses } end

wait_for(math.min(first_score(SHELVES[PACED]) + usual_delay, first_score(SHELVES[RESTING]), first_score(waiting)))
local counts = call('HMGET', header, 'held', 'pushes', 'arrivals')
local live = call('ZCARD', ready) + call('ZCARD', aside) - call('ZCARD', blocked) - (counts[1] or 0)
if all_paused_until >= NEVER then live = call('ZCARD', leased) end
local is_live = live > 0 or has_more or call('EXISTS', outbox_times) == 1
local wait_micros = math.ceil(math.max(0, math.min(wait, 1000)) * 1000)
local changes = (counts[2] or 0) + (counts[3] or 0)
return { 0, { is_live and 1 or 0, changes, has_more and 1 or 0, wait_micros, transit_age, must_unblock }, rows, parked_for_losses }
