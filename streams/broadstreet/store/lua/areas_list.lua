-- Adds days to an index, and renews its time to live.
-- KEYS: the index. ARGV: time to live in seconds, then the days.
for index = 2, #ARGV do
  redis.call('ZADD', KEYS[1], ARGV[index], ARGV[index])
end
redis.call('EXPIRE', KEYS[1], ARGV[1])
