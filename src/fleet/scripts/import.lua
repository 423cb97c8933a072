-- Takes over each entry of an embedded store whose key the fleet has not seen.
--
-- A store may hold several entries for one key. The ledger names the entries taken so far, and the
-- keys that they marked, so that each is taken once however often the merge is interrupted.

local ledger = next_key()
local marks, digits = {}, {}

while more_args() do
  local bucket, fingerprint, id = next_key(), next_arg(), next_arg()
  local shard, place, state, delay = next_number(), next_arg(), next_arg(), next_number()
  local name, note, body, address = next_arg(), next_arg(), next_arg(), next_address()
  local entry = id .. ' ' .. fingerprint
  local was_taken = call('SISMEMBER', ledger, entry) == 1
  local is_wanted = not was_taken
    and (call('SISMEMBER', bucket, fingerprint) == 0 or call('SISMEMBER', ledger, fingerprint) == 1)
  if is_wanted then
    count_push()
    local due = (delay > 0 or state == 'r') and math.floor(now + delay) or 0
    send(shard, place, state, due, 0, name, note, body)
    -- Of several entries for one key, the history follows one that is pending.
    if address and (state == 'p' or call('SISMEMBER', bucket, fingerprint) == 0) then
      note_queued(address, shard, place, state == 'r' and due)
    end
    marks[#marks + 1] = { bucket, fingerprint, entry }
  end
  digits[#digits + 1] = (was_taken or is_wanted) and '1' or '0'
end

local batch, contents = dispatch()
local added = 0
for _, mark in ipairs(marks) do
  call('SADD', ledger, mark[3], mark[2])
  added = added + call('SADD', mark[1], mark[2])
end
return { table.concat(digits), count_keys(added), batch, contents, 0 }
