-- Takes over each entry of an embedded store whose key the fleet has not seen.
--
-- A store may hold several entries for one key. The ledger names the entries taken so far, and the
-- keys that they marked, so that each is taken once however often the merge is interrupted.

local ledger = next_key()

return answer_each(function()
  local bucket = next_key()
  local fingerprint, id, place, body = next_arg(), next_arg(), next_arg(), next_arg()
  local outcome, delay_ms, note = next_arg(), tonumber(next_arg()), next_arg()
  local entry = id .. ' ' .. fingerprint
  if call('SISMEMBER', ledger, entry) == 1 then return true end
  local seen = call('SISMEMBER', bucket, fingerprint) == 1
  if seen and call('SISMEMBER', ledger, fingerprint) == 0 then return false end

  count_pushes(1)
  call('HSET', bodies, place, body)
  if note ~= '' then call('HSET', notes, place, note) end
  if outcome == 'failed' then
    park(place)
  else
    call('ZADD', pending, 0, place)
    if delay_ms > 0 then call('ZADD', waiting, now_ms() + delay_ms, place) else make_ready(place) end
  end
  call('SADD', ledger, entry, fingerprint)
  count_keys(call('SADD', bucket, fingerprint))
  return true
end)
