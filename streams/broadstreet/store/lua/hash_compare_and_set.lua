-- Sets fields of a hash unless one field has changed since it was read. Returns 0 if it has.
-- KEYS: the hash. ARGV: that field, its value or '' if it was absent, then fields and values.
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then
  return 0
end
-- An expired hash is not created again, since it would have no time to live.
if redis.call('EXISTS', KEYS[1]) == 1 then
  call_many('HSET', KEYS[1], ARGV, 3, #ARGV)
end
return 1
