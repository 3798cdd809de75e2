-- Makes a generation current.
-- KEYS: the job's lock, its erased users, the current generation, its summary.
-- ARGV: the holder, the generation, the summary, and their expiry in ms.
-- Returns 1, or 0 if the job has more users to remove first.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return redis.error_reply('FENCED')
end
if redis.call('EXISTS', KEYS[2]) == 1 then
  return 0
end
redis.call('SET', KEYS[3], ARGV[2], 'PXAT', ARGV[4])
redis.call('SET', KEYS[4], ARGV[3], 'PXAT', ARGV[4])
return 1
