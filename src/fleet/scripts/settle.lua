-- Changes values, and then ends each lease whose ticket is still the current one.

local value_changes = read_changes()
local changes_health, done_before, health_before = next_arg() == '1', next_number(), next_number()
local new_health, new_rest_until = next_number(), next_number()

run_even_if_full()
apply(value_changes)

local has_failed, done = call('EXISTS', failed) == 1, 0
local ended = { { 'ZREM', leased }, { 'HDEL', holders } }

-- The client has judged a host as it was a moment ago. Another may have changed it since.
local function change_health(host)
  host.rest_until = math.max(host.rest_until, new_rest_until)
  if host.done ~= done_before then return end
  if host.failures == health_before or host.failures < OUTAGE and new_health >= OUTAGE then
    host.failures = new_health
  elseif host.failures < OUTAGE and health_before < OUTAGE then
    host.failures = math.max(host.failures + new_health - health_before, 0)
  end
end

local function count_done(host, entry, digest)
  host.done, host.failures, done = host.done + 1, 0, done + 1
  discard_body(entry)
  if not has_failed then return end
  -- A key whose page is done has failed no longer.
  local member = find(failed_keys, digest)
  while member do
    discard_body(take_failed(member:sub(DIGEST_BYTES + 1)))
    member = find(failed_keys, digest)
  end
end

local reply = answer_each(function()
  local place, ticket, digest, event, outcome = next_arg(), next_arg(), next_arg(), next_event(), next_arg()
  local is_unasked = outcome == 'unasked' or outcome == 'blocked'
  if outcome == 'unasked' then outcome = next_arg() end
  -- `text` is a note, a revisit's body or a hold. `reason` is for the host, or empty.
  local delay, text, reason = next_number(), next_arg(), next_arg()
  local holder = holder_of(place, ticket)
  if not holder then return false end

  local host, entry = host_of(place), find(aside, place)
  call('ZREM', aside, entry)
  append(ended[1], place)
  append(ended[2], place)
  host.leased = host.leased - 1
  if changes_health then change_health(host) end
  if is_unasked then
    -- Nothing was asked of the host, so its delay does not start afresh.
    local before, after = unpack_struct('>dd', holder, 2)
    if host.last_lease == after then host.last_lease = before end
  end

  -- Where the entry is afterwards, and when it is due if it is among the revisits.
  local new_place, revisit_due
  if outcome == 'done' then
    count_done(host, entry, digest)
  elseif outcome == 'replaced' then
    count_done(host, entry, digest)
    host.done, done = host.done - 1, done - 1
  elseif outcome == 'revisit' then
    count_done(host, entry, digest)
    -- A new turn, or pages that come back often would keep new ones waiting for ever.
    -- It makes the visit's id, so it must not come again once an old dump is loaded.
    new_place, revisit_due = place:sub(1, HOST_BYTES + 4) .. next_turn(true), delay > 0 and math.floor(now + delay)
    admit(new_place, delay > 0 and 'r' or 'p', math.floor(now + delay), 0, host.name, '', text)
  elseif outcome == 'lost' or outcome == 'excused' then
    count_loss(entry, outcome == 'excused', digest)
  elseif outcome == 'untried' then
    make_pending(host, entry, 0)
  elseif outcome == 'blocked' then
    block(host, entry, tonumber(text))
  else
    local _, note, body = split(entry)
    entry, new_place = join(place, 0, text ~= '' and text or note, body), place
    if reason ~= '' then host.last_error = reason end
    if outcome == 'failed' then
      park(host, with_digest(entry, digest))
      has_failed = true
    else
      make_pending(host, entry, delay > 0 and math.ceil(now + delay) or 0)
    end
  end
  if event then send_event(event, place, new_place, revisit_due) end
  return true
end)

for _, batch in ipairs(ended) do flush(batch) end
if done > 0 then call('HINCRBY', header, 'done', done) end
local batch, contents = dispatch()
return { reply[1], reply[2], batch, contents, 0 }
