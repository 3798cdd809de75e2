-- Sets a string with a TTL. KEYS: the string. ARGV: its value, the TTL in seconds.
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
