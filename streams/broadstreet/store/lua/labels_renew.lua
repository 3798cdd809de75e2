-- Extends the label job's lock or, with a duration of 0, releases it.
-- KEYS: as for labels_claim. ARGV: the holder, and the lock's duration in ms.
-- Returns the new deadline in ms, or nil if the holder has lost the lock.
local lock, erased = KEYS[1], KEYS[2]
local holder, duration_ms = ARGV[1], ARGV[2]
if redis.call('GET', lock) ~= holder then
  return nil
end
redis.call('PEXPIRE', lock, duration_ms)
redis.call('PEXPIRE', erased, duration_ms)
return now_ms + duration_ms
