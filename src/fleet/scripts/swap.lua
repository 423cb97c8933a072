-- Replaces each record of the history, if it is still as the client read it. No bytes stand for none.

run_even_if_full()

return answer_each(function()
  local address, old, new = { page = next_key(), field = next_arg() }, next_arg(), next_arg()
  local current = call('HGET', address.page, address.field) or ''
  if current == new then return true end
  if current ~= old then return false end
  write_record(address, new == '' and { pointer = '', outcome = '' } or parse_record(new))
  return true
end)
