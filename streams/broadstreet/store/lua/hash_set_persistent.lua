-- Sets fields of a hash that has no TTL. KEYS: the hash. ARGV: fields and values.
call_many('HSET', KEYS[1], ARGV, 1, #ARGV)
