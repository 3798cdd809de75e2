-- Appends one chunk of rows to each partition, and renews its time to live.
-- KEYS: the partitions' lists. ARGV: a chunk for each, then the time to live in seconds.
for index, key in ipairs(KEYS) do
  redis.call('RPUSH', key, ARGV[index])
  redis.call('EXPIRE', key, ARGV[#ARGV])
end
