-- Adds fingerprints to each bucket. ARGV holds, for each, their number and then the fingerprints.
-- This is the hot loop of `dedup`, so it indexes KEYS and ARGV itself.

local keys, args, last, added = KEYS, ARGV, 1, 0

for bucket = 2, #keys do
  local first = last + 2
  last = last + 1 + args[last + 1]
  added = added + call('SADD', keys[bucket], unpack(args, first, last))
end

return { string.rep('1', #keys - 1), count_keys(added) }
