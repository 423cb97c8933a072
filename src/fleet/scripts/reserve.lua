-- Sets push numbers aside for the entries of a merge, and returns the last of them.

-- If that store has forgotten keys, the first visits from now on get a new tag, as in change.lua.
local tag = next_arg()
if tag ~= '0' then call('HSET', header, 'last-forget', tag) end
return call('HINCRBY', header, 'pushes', next_arg())
