-- Sets the public clock, unless it is already later.
-- KEYS: the clock. ARGV: the time, as RFC 3339.
if ARGV[1] > (redis.call('GET', KEYS[1]) or '') then
  redis.call('SET', KEYS[1], ARGV[1])
end
