-- Tells a shard of new rules or defaults, and lets go a few of the entries whose hold has ended.
-- Returns whether there may be more. It looks at each hold once, however many entries that has.

local refused = next_key()
local rules_loosened, first_allow_hold, first_rule_hold = next_number(), next_number(), next_number()
local standing = {}
for _ = 1, next_number() do standing[next_number()] = true end

run_even_if_full()
while more_args() do
  call('HDEL', refused, next_arg())
end
call('HINCRBY', header, 'arrivals', 1)
-- Whoever has the newer rules does the rest.
if newer_policy() or holds_checked() >= rules_loosened then return 0 end

local function score_after(bound)
  return call('ZRANGEBYSCORE', blocked, bound, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
end

local score, count_before = score_after('-inf'), call('ZCARD', blocked)
while score and not is_behind do
  local hold = -tonumber(score)
  if not (standing[hold] or hold >= first_allow_hold and hold < first_rule_hold) then
    wake_entries(blocked, score, score)
    is_behind = count_before - call('ZCARD', blocked) >= AT_A_TIME
  end
  score = score_after('(' .. score)
end
if not is_behind then call('HSET', header, 'holds-checked', policy_version) end
save()
return is_behind and 1 or 0
