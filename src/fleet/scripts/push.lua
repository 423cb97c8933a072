-- Enqueues each entry that is new or forced, and only then marks it seen: scripts do not roll back,
-- and a mark without an entry is a lost page. An entry that a rule refuses is counted instead.
-- The answer `s` is for a seen key to which the link is a shorter path.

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

local function is_new(bucket, fingerprint)
  return marked[fingerprint] ~= bucket and call('SISMEMBER', bucket, fingerprint) == 0
end

local function enqueue(address, body, shard, stem, after, name)
  local place, due = stem .. next_turn(), after > 0 and math.floor(now + after) or 0
  send(shard, place, after > 0 and 'r' or 'p', due, 0, name, '', body)
  if address then note_queued(address, shard, place, due) end
end

while more_args() do
  local bucket, fingerprint, is_forced, rule = next_key(), next_arg(), next_arg() == '1', next_arg()
  local address, body = next_address(), next_arg()
  local digit, is_repeat = 'r', false
  if body == '' then
    -- A rule refuses it, or else the caller does.
    local refusal, has_page, is_unseen = next_arg(), next_arg() == '1', is_new(bucket, fingerprint)
    if address and is_unseen then note_refusal(address, refusal, has_page) end
    if rule ~= '' and (is_unseen or is_forced) then refusals[rule] = (refusals[rule] or 0) + 1 end
    is_repeat = rule ~= '' and not is_unseen and not is_forced
  else
    local shard, stem, after, name = next_number(), next_arg(), next_number(), next_arg()
    if is_forced or is_new(bucket, fingerprint) then
      enqueue(address, last_forget and not is_forced and as_first_visit(body) or body, shard, stem, after, name)
      digit, marked[fingerprint], marks[#marks + 1], marks[#marks + 2] = '1', bucket, bucket, fingerprint
    else
      digit, is_repeat = '0', true
    end
  end
  digits[#digits + 1] = is_repeat and address and is_shorter_path(address) and 's' or digit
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
