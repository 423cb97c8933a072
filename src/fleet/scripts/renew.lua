-- Extends each lease whose ticket is still the current one.

local ends_ms = now_ms() + next_arg()

return answer_each(function()
  local place, ticket = next_arg(), next_arg()
  if call('HGET', holders, place) ~= ticket then return false end
  -- A full server refuses a script that starts by adding, but not one that starts by removing.
  call('ZREM', leased, place)
  call('ZADD', leased, ends_ms, place)
  return true
end)
