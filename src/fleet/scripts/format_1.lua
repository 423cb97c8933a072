-- Reads, fences off and empties the queue of a format 1 shard. There a place was 36 hex digits.

local PARTS = {
  'bodies', 'notes', 'losses', 'pending', 'failed', 'ready', 'heads', 'waiting', 'leased', 'holders',
  'suspects', 'failed_keys',
}
local original, renamed = {}, {}
for _, part in ipairs(PARTS) do original[part], renamed[part] = next_key(), next_key() end

local action = next_arg()
local is_fenced = call('HEXISTS', header, 'fenced') == 1
local old = is_fenced and renamed or original

if action == 'fence' and not is_fenced then
  -- Each script of format 1 that would change the queue now fails at its first look at it.
  run_even_if_full()
  for _, part in ipairs(PARTS) do
    if call('EXISTS', original[part]) == 1 then call('RENAME', original[part], renamed[part]) end
    call('SET', original[part], 'This fleet has a newer format. Upgrade seenlog.')
  end
  call('HSET', header, 'fenced', 1)
  call('UNLINK', renamed.ready, renamed.heads, renamed.suspects, renamed.failed_keys)

elseif action == 'count' then
  local out = call('ZCOUNT', old.leased, string.format('(%d', now), '+inf')
  return { call('ZCARD', old.pending) - out, out, call('ZCARD', old.failed) }

elseif action == 'list' then
  local set, rows, bytes = old[next_arg()], {}, 0
  for _, place in ipairs(call('ZRANGEBYLEX', set, '(' .. next_arg(), '+', 'LIMIT', 0, 500)) do
    local body = call('HGET', old.bodies, place) or ''
    rows[#rows + 1] = {
      place, body, call('HGET', old.notes, place) or '', call('HGET', old.losses, place) or 0,
      call('ZSCORE', old.waiting, place) or 0, call('HGET', old.holders, place) or '',
    }
    bytes = bytes + #body
    if bytes >= 2 ^ 22 then break end
  end
  return rows

elseif action == 'convert' then
  -- An entry leaves the old queue in the step that sends it to the new one.
  local digits = {}
  while more_args() do
    local old_place, shard, place, state = next_arg(), next_number(), next_arg(), next_arg()
    local due, losses, name, note, body = next_number(), next_number(), next_arg(), next_arg(), next_arg()
    if call('ZREM', old.pending, old_place) + call('ZREM', old.failed, old_place) > 0 then
      send(shard, place, state, due, losses, name, note, body)
      for _, hash in ipairs({ old.bodies, old.notes, old.losses, old.holders }) do call('HDEL', hash, old_place) end
      for _, set in ipairs({ old.waiting, old.leased }) do call('ZREM', set, old_place) end
    end
    digits[#digits + 1] = '1'
  end
  local batch, contents = dispatch()
  return { table.concat(digits), count_keys(0), batch, contents, 0 }
end
