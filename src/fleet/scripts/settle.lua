-- Ends each lease whose ticket is still the current one. Its entry becomes done, failed or pending.

return answer_each(function()
  local place, ticket = next_arg(), next_arg()
  local outcome, delay_ms, note = next_arg(), tonumber(next_arg()), next_arg()
  if call('HGET', holders, place) ~= ticket then return false end

  end_lease(place)
  if outcome == 'done' then return erase(place) end

  call('HDEL', losses, place)
  if note ~= '' then call('HSET', notes, place, note) end
  if outcome == 'failed' then
    park(place)
  elseif delay_ms > 0 then
    call('ZADD', waiting, now_ms() + delay_ms, place)
  else
    make_ready(place)
  end
  return true
end)
