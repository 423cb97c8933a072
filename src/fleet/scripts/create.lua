-- Writes the fields in ARGV to the hash KEYS[1] unless it exists, and reads it back.
-- Of several processes that create a fleet at once, the first wins and the others learn its settings.

if redis.call('EXISTS', KEYS[1]) == 0 then
  for field = 1, #ARGV, 2 do
    redis.call('HSET', KEYS[1], ARGV[field], ARGV[field + 1])
  end
end
return redis.call('HGETALL', KEYS[1])
