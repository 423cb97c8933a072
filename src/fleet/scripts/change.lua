-- Adds (SADD) or removes (SREM) each fingerprint, and tells whether that changed its bucket.

local command = next_arg()
local changes = 0

local reply = answer_each(function()
  local changed = call(command, next_key(), next_arg())
  changes = changes + changed
  return changed == 1
end)

return { reply[1], count_keys(command == 'SADD' and changes or -changes) }
