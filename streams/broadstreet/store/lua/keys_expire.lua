-- Sets the TTL of each of KEYS that exists. ARGV: the TTL in seconds.
for _, key in ipairs(KEYS) do
  redis.call('EXPIRE', key, ARGV[1])
end
