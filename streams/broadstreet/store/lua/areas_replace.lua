-- Replaces a list's element or a hash's field, unless it has changed since it was read.
-- KEYS: the key. ARGV: LINDEX or HGET, LSET or HSET, the index or field, the old and new values.
if redis.call(ARGV[1], KEYS[1], ARGV[3]) == ARGV[4] then
  redis.call(ARGV[2], KEYS[1], ARGV[3], ARGV[5])
end
