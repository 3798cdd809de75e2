-- Removes expired members. KEYS: the windows. ARGV: the latest time to remove.
for _, window in ipairs(KEYS) do
  redis.call('ZREMRANGEBYSCORE', window, '-inf', ARGV[1])
end
