-- Adds (SADD) or removes (SREM) each fingerprint, and tells whether that changed its bucket.

local command, tag = next_arg(), next_arg()
local changes = 0

local reply = answer_each(function()
  local changed = call(command, next_key(), next_arg())
  changes = changes + changed
  return changed == 1
end)

-- A forgotten key leaves no trace, so all first visits from now on get a new tag.
if command == 'SREM' and changes > 0 then call('HSET', header, 'last-forget', tag) end
return { reply[1], count_keys(command == 'SADD' and changes or -changes) }
