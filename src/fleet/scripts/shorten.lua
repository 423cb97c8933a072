-- Gives each entry a body with a shorter path, and leaves it its turn and its lease. The answer is no
-- if the entry is not as the client read it.

run_even_if_full()

return answer_each(function()
  local as_read, revisit_due, body = next_arg(), next_number(), next_arg()
  local place, set, prefix, member = place_of(as_read), nil, '', nil
  for _, candidate in ipairs({ ready, aside, failed, revisits }) do
    set, prefix = candidate, candidate == revisits and time_prefix(revisit_due) or ''
    member = find(set, prefix .. place)
    if member then break end
  end
  -- It has ended, or is between shards. Its key's record will have the path.
  if not member then return true end
  local old = member:sub(#prefix + 1)
  if row_of(old)[1] ~= as_read then return false end

  local losses, note = split(old)
  discard_body(old)
  local entry = with_digest(join(place, losses, note, stow(place, body)), digest_of(old))
  call('ZREM', set, member)
  call('ZADD', set, '0', prefix .. entry)
  -- It may have been set aside as too deep. If a rule still refuses it, its next lease finds that.
  if call('ZSCORE', blocked, place) then
    make_pending(host_of(place), take_aside(place), 0)
    call('HINCRBY', header, 'arrivals', 1)
    save()
  end
  return true
end)
