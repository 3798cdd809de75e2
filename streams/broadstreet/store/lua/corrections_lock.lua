-- Takes the lock if the stored revision is the expected one.
-- KEYS: state, undo, lock. ARGV: expected_revision, lock_ttl_ms.
local expected_revision, lock_ttl_ms = ARGV[1], ARGV[2]
if (redis.call('HGET', KEYS[1], 'revision') or '') ~= expected_revision then
  return false
end
return redis.call('SET', KEYS[3], '', 'NX', 'PX', lock_ttl_ms)
