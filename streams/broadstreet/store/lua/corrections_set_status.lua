-- KEYS: the status hash of the live model. ARGV: name, value, ttl_s.
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
