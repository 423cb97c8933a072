-- Follows holding.lua: takes up the entries and hosts whose wait is over.

-- A few at a time, since the server does nothing else meanwhile.
local AT_A_TIME = 500
local is_behind = false

local function first_few(command, set, from, to)
  local members = call(command, set, from, to, 'LIMIT', 0, AT_A_TIME)
  is_behind = is_behind or #members == AT_A_TIME
  return ipairs(members)
end

local function scored_up_to(set, score)
  return first_few('ZRANGEBYSCORE', set, '-inf', score)
end

local function reap_leases()
  for _, place in scored_up_to(leased, now) do
    local holder = call('HGET', holders, place) or ''
    count_loss(take_aside(place), holder:sub(1, 1) == '1', holder:sub(TICKET_END + 1))
  end
end

local function wake_entries(set, from, to)
  for _, place in first_few('ZRANGEBYSCORE', set, from, to) do
    make_pending(host_of(place), take_aside(place), 0)
  end
end

local function wake_revisits()
  for _, member in first_few('ZRANGEBYLEX', revisits, '-', '(' .. time_prefix(now + 1)) do
    local entry = take_revisit(member:sub(1, TIME_BYTES + PLACE_BYTES))
    make_ready(host_of(entry), entry)
  end
end

local function wake_hosts()
  local scores = { now - usual_delay, now, usual_per_host - 1, usual_quota - 1 }
  for shelf, score in ipairs(scores) do
    for _, id in scored_up_to(SHELVES[shelf], score) do host_of(id) end
  end
end
