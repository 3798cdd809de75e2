-- Records how far a worker has read and published, and trims the journal entries that all live
-- workers have read. Returns the stream clock: the minimum of all shards' scored times.
-- KEYS: as in lease_claim.lua.
-- ARGV: the holder, its sequence number, its scored time, its number of shards, then every shard's
-- field, with its own first.
local workers, _, read, progress, journal = unpack(KEYS)
local holder, min_read = ARGV[1], tonumber(ARGV[2])
if redis.call('HEXISTS', workers, holder) == 0 then
  return redis.error_reply('FENCED')
end

redis.call('HSET', read, holder, ARGV[2])
for _, worker in ipairs(redis.call('HKEYS', workers)) do
  if tonumber(redis.call('HGET', workers, worker)) >= now_ms then
    min_read = math.min(min_read, tonumber(redis.call('HGET', read, worker)))
  end
end
redis.call('XTRIM', journal, 'MINID', format_integer(min_read + 1))

local scored_time, clock, updates = tonumber(ARGV[3]), math.huge, {}
for index, stored in ipairs(redis.call('HMGET', progress, unpack(ARGV, 5))) do
  local shard_time = tonumber(stored or -1)
  if index <= tonumber(ARGV[4]) and scored_time > shard_time then
    shard_time = scored_time
    updates[#updates + 1], updates[#updates + 2] = ARGV[4 + index], ARGV[3]
  end
  clock = math.min(clock, shard_time)
end
redis.call('HSET', progress, 'clock', format_integer(clock), unpack(updates))
return clock
