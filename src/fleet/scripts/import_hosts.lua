-- Takes over the hosts of an embedded store. A host's own settings stay. Of two times or two counts
-- of pages done the greater holds, so a merge can be repeated.

local reply = answer_each(function()
  local host = host_of(next_arg(), next_arg())
  local done, last_error = next_number(), next_arg()
  if done > host.done then call('HINCRBY', header, 'done', done - host.done) end
  host.done = math.max(host.done, done)
  if host.last_error == '' then host.last_error = last_error end
  for _, setting in ipairs({ 'delay', 'per_host', 'quota' }) do
    local value = next_number()
    if host[setting] == UNSET then host[setting] = value end
  end
  local paused_until, rest_until, failures, asked = next_number(), next_number(), next_number(), next_number()
  host.paused_until = math.max(host.paused_until, paused_until)
  -- Whoever asked the host last knows its health. An outage's rest comes only with the outage, since
  -- nothing else would cut it short.
  local knows_better = host.failures == 0 and host.last_lease <= asked
  if knows_better then host.failures = failures end
  if knows_better or failures < OUTAGE then host.rest_until = math.max(host.rest_until, rest_until) end
  -- The store's clock may be ahead of the server's.
  host.last_lease = math.max(host.last_lease, math.min(asked, now))
  return true
end)

save()
return reply
