-- Counts keys, and the entries that are pending, leased and failed.

local out = call('ZCOUNT', leased, '(' .. string.format('%d', now_ms()), '+inf')
return { count_keys(0), call('ZCARD', pending) - out, out, call('ZCARD', failed) }
