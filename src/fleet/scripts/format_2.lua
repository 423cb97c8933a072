-- Fences a shard off from the clients of formats 1 and 2, whose scripts all begin by reading `fleet`.

local finishing = next_key()

-- A full server lets a script go on whose first write could not add.
call('HDEL', header, '')
call('HSET', header, 'id', ARGV[1])
-- Format 2 named a note by the whole place, and had no record before the outcome.
for _, place in ipairs(call('HKEYS', finishing)) do
  if #place == 19 then
    call('HSET', finishing, place:sub(1, 8) .. place:sub(13), '\0\0\0\0' .. call('HGET', finishing, place))
    call('HDEL', finishing, place)
  end
end
call('HDEL', header, 'fleet')
