-- Opens every script that works on a shard.
-- KEYS[1] is the shard's header and ARGV[1] the fleet's id; next_key and next_arg read on from there.

local call = redis.call
local header = KEYS[1]

-- A server that came back empty must not pass for a finished crawl. Before format 3, the id was
-- in `fleet`.
if (call('HGET', header, 'id') or call('HGET', header, 'fleet')) ~= ARGV[1] then
  return redis.error_reply('LOST the shard is gone')
end

local keys_read, args_read = 1, 1

local function next_key()
  keys_read = keys_read + 1
  return KEYS[keys_read]
end

local function next_arg()
  args_read = args_read + 1
  return ARGV[args_read]
end

local function more_args()
  return args_read < #ARGV
end

-- Returns the new count. It writes only if it must, so that a full server can still answer.
local function count_keys(change)
  return change ~= 0 and call('HINCRBY', header, 'keys', change) or call('HGET', header, 'keys') or 0
end

-- Calls `decide` once for each item in ARGV. The reply is a digit an item, and the shard's key count.
local function answer_each(decide)
  local digits = {}
  while more_args() do
    digits[#digits + 1] = decide() and '1' or '0'
  end
  return { table.concat(digits), count_keys(0) }
end
