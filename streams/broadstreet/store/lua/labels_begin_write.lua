-- Runs before each of the label job's writes. After the first call, erasures wait for the job.
-- KEYS: the job's lock, its erased users, the set of generations that have keys.
-- ARGV: the holder, its generation, then the digests of the users that it has just removed.
-- Returns the digests of the users that it must still remove.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return redis.error_reply('FENCED')
end
redis.call('SADD', KEYS[3], ARGV[2])
call_many('SREM', KEYS[2], ARGV, 3, #ARGV)
return redis.call('SMEMBERS', KEYS[2])
