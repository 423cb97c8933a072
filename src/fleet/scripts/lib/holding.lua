-- Follows hosts.lua in the scripts that start, renew or end leases.
--
-- A holder is one character for whether the lease is excused, the host's last lease before and
-- after this one, and the ticket. A lease that is out beside a suspect is excused: it takes no
-- blame for a crash. A suspect's worker adds the digest, in case the entry has to be parked.

local TICKET_START, TICKET_END = 18, 33

local function holder_of(place, ticket)
  local holder = call('HGET', holders, place)
  return holder and holder:sub(TICKET_START, TICKET_END) == ticket and holder
end

-- Rows, for the client to log.
local parked_for_losses = {}

-- Puts back the entry of a worker that crashed or fell silent.
local function count_loss(entry, is_excused, digest)
  local losses, note, body = split(entry)
  losses = is_excused and EXCUSED or losses % EXCUSED + 1
  entry = join(place_of(entry), losses, note, body)
  if losses % EXCUSED >= losses_to_park then
    parked_for_losses[#parked_for_losses + 1] = row_of(entry)
    park(host_of(entry), with_digest(entry, digest))
  else
    make_pending(host_of(entry), entry, 0)
  end
end
