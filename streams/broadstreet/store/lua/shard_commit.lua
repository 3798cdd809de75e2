-- Stores a shard's new states atomically with the outbox of their changes.
-- KEYS: the shard's metadata, its states, its states cleared this hour, its outbox.
-- ARGV: the stream time, its hour, the TTL in seconds, the outbox, the lengths of the next two lists,
-- users and states to keep, users and states cleared this hour, then users to delete.
local metadata, states, cleared, outbox = unpack(KEYS)
local ttl_s = ARGV[3]
local kept_end = 6 + ARGV[5]
local cleared_end = kept_end + ARGV[6]

redis.call('SET', outbox, ARGV[4], 'EX', ttl_s)
if redis.call('HGET', metadata, 'hour') ~= ARGV[2] then
  redis.call('UNLINK', cleared)
end
redis.call('HSET', metadata, 'through', ARGV[1], 'hour', ARGV[2])

call_many('HSET', states, ARGV, 7, kept_end)
call_many('HSET', cleared, ARGV, kept_end + 1, cleared_end)
call_many('HDEL', states, ARGV, cleared_end + 1, #ARGV)
redis.call('EXPIRE', states, ttl_s)
redis.call('EXPIRE', cleared, ttl_s)
