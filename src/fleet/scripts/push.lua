-- Enqueues each entry that is new or forced, and only then marks it seen: scripts do not roll back,
-- and a mark without an entry is a lost page.

local newest_first = next_arg() == '1'

return answer_each(function()
  local bucket = next_key()
  local fingerprint, forced, stem, body = next_arg(), next_arg() == '1', next_arg(), next_arg()
  if not forced and call('SISMEMBER', bucket, fingerprint) == 1 then return false end

  local number = count_pushes(1)
  local place = stem .. string.format('%012x', newest_first and LAST_TURN - number or number)
  call('HSET', bodies, place, body)
  call('ZADD', pending, 0, place)
  make_ready(place)
  count_keys(call('SADD', bucket, fingerprint))
  return true
end)
