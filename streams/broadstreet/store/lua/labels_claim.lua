-- Claims the label job's lock, and increments the counter to the job's generation.
-- KEYS: the lock, its erased users, the generation counter.
-- ARGV: the holder, and the lock's duration in ms.
-- Returns the deadline in ms, or nil if another job holds the lock.
local lock, erased, counter = unpack(KEYS)
local holder, duration_ms = ARGV[1], ARGV[2]
if not redis.call('SET', lock, holder, 'NX', 'PX', duration_ms) then
  return nil
end
redis.call('DEL', erased)
redis.call('INCR', counter)
return now_ms + duration_ms
