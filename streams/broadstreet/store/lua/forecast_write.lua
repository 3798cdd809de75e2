-- Replaces the forecaster's state, unless another worker has done so since it was read.
-- KEYS: the model, the users. ARGV: the day that was read, the new day, the model, its score,
-- seconds to live for the model and for the users, then the users' fields and values.
if (redis.call('HGET', KEYS[1], 'day') or '-1') == ARGV[1] then
  redis.call('HSET', KEYS[1], 'day', ARGV[2], 'model', ARGV[3], 'score', ARGV[4])
  redis.call('EXPIRE', KEYS[1], ARGV[5])
  call_many('HSET', KEYS[2], ARGV, 7, #ARGV)
  redis.call('EXPIRE', KEYS[2], ARGV[6])
end
