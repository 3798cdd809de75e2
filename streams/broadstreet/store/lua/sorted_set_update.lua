-- Updates a sorted set. KEYS: the set. ARGV: the TTL in seconds, then MessagePack of two lists:
-- alternating scores and members to add, and members to remove.
local added, removed = unpack(cmsgpack.unpack(ARGV[2]))
call_many('ZADD', KEYS[1], added, 1, #added)
call_many('ZREM', KEYS[1], removed, 1, #removed)
redis.call('EXPIRE', KEYS[1], ARGV[1])
