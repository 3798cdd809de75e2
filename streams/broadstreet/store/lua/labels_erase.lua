-- Records a user's erasure for a running job, so that the job cannot publish that user's labels.
-- KEYS: the job's lock, its erased users, the generation counter, the current generation, and the
-- set of generations that have keys.
-- ARGV: the user's digest; 1 to record the erasure, or 0 to only check on it.
-- Returns: 1 while the job may be writing the user's labels, else 0; the job's generation or 0;
-- the current generation or 0; and the generations that have keys.
local lock, erased, counter, pointer, generations = unpack(KEYS)
local user_digest, notify_job = ARGV[1], ARGV[2] == '1'
local running = redis.call('EXISTS', lock) == 1 and redis.call('GET', counter) or '0'
local current = redis.call('GET', pointer) or '0'
local awaits_job = 0
if running ~= '0' and running ~= current then
  if notify_job then
    redis.call('SADD', erased, user_digest)
    redis.call('PEXPIREAT', erased, format_integer(redis.call('PEXPIRETIME', lock)))
  end
  if redis.call('SISMEMBER', generations, running) == 1 then
    awaits_job = redis.call('SISMEMBER', erased, user_digest)
  end
end
return {awaits_job, running, current, redis.call('SMEMBERS', generations)}
