-- Sets fields of a hash, and its TTL. KEYS: the hash. ARGV: the TTL in seconds, fields and values.
call_many('HSET', KEYS[1], ARGV, 2, #ARGV)
redis.call('EXPIRE', KEYS[1], ARGV[1])
