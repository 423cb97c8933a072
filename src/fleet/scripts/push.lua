-- Enqueues each entry that is new or forced, and only then marks it seen: scripts do not roll back,
-- and a mark without an entry is a lost page. An entry that a rule refuses is counted instead.

local refused = next_key()

local newer = newer_policy()
if newer then return { '', 0, '', '', newer } end

local marked, marks, refusals, digits = {}, {}, {}, {}
local last_forget = call('HGET', header, 'last-forget')

-- Sets the bit IS_REVISIT of row.rs, with two varints: an interval of 0, and the tag with its top bit set.
local function as_first_visit(body)
  local start, fields = key_bytes(body:byte()), pack('<BBI7B', 0, 253, tonumber(last_forget), 128)
  return string.char(body:byte() + 2) .. body:sub(2, start) .. fields .. body:sub(start + 1)
end

while more_args() do
  local bucket, fingerprint, is_forced, rule = next_key(), next_arg(), next_arg() == '1', next_arg()
  local shard, stem, after, name, body = next_number(), next_arg(), next_arg(), next_arg(), next_arg()
  local is_wanted = is_forced
    or marked[fingerprint] ~= bucket and call('SISMEMBER', bucket, fingerprint) == 0
  if is_wanted and last_forget and not is_forced then body = as_first_visit(body) end
  if is_wanted and rule ~= '' then
    refusals[rule] = (refusals[rule] or 0) + 1
  elseif is_wanted and after == '0' then
    send(shard, stem .. next_turn(), 'p', 0, 0, name, '', body)
  elseif is_wanted then
    send(shard, stem .. next_turn(), 'r', math.floor(now + after), 0, name, '', body)
  end
  if is_wanted and rule == '' then
    marked[fingerprint], marks[#marks + 1], marks[#marks + 2] = bucket, bucket, fingerprint
  end
  digits[#digits + 1] = rule ~= '' and 'r' or is_wanted and '1' or '0'
end

local batch, contents = dispatch()
local added = 0
for index = 1, #marks, 2 do
  added = added + call('SADD', marks[index], marks[index + 1])
end
for rule, count in pairs(refusals) do
  call('HINCRBY', refused, rule, count)
end
return { table.concat(digits), count_keys(added), batch, contents, 0 }
