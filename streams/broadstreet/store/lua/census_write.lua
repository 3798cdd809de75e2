-- Stores a day's groups unless it has some, and deletes the day's per-shard rows of version 0.1.0.
-- KEYS: the day's census. ARGV: seconds to live if the key is new, then the packed groups.
redis.call('HSETNX', KEYS[1], 'groups', ARGV[2])
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if field ~= 'groups' then
    redis.call('HDEL', KEYS[1], field)
  end
end
redis.call('EXPIRE', KEYS[1], ARGV[1], 'NX')
