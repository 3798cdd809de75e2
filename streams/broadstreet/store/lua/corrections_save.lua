-- Replaces the state if its revision is expected_revision.
-- KEYS: state, undo (the summary and corrections from before each run, newest first), lock.
local expected_revision, revision, offsets, summary, corrections, topic_id = unpack(ARGV)
local run_idle_ms, max_run_ms, max_runs, ttl_s = unpack(ARGV, 7)
local old = redis.call('HMGET', KEYS[1], 'revision', 'summary', 'lessons', 'taught_ms', 'run_ms')
if (old[1] or '') ~= expected_revision then
  return old[1] == revision
end

-- A batch of only duplicates and unreadable records starts no run, as it has nothing to undo.
local before, after = cjson.decode(old[2] or '{}'), cjson.decode(summary)
if after.learnt + after.refused > (before.learnt or 0) + (before.refused or 0) then
  if now_ms >= (old[4] or 0) + run_idle_ms or now_ms >= (old[5] or 0) + max_run_ms then
    redis.call('LPUSH', KEYS[2], old[3] or '', old[2] or '{}')
    redis.call('LTRIM', KEYS[2], '0', format_integer(2 * max_runs - 1))
    redis.call('HSET', KEYS[1], 'run_ms', format_integer(now_ms))
  end
  redis.call('HSET', KEYS[1], 'taught_ms', format_integer(now_ms))
end
redis.call('HSET', KEYS[1], 'revision', revision, 'offsets', offsets, 'summary', summary,
  'lessons', corrections, 'topic_id', topic_id)
redis.call('EXPIRE', KEYS[1], ttl_s)
redis.call('EXPIRE', KEYS[2], ttl_s)
redis.call('DEL', KEYS[3])
return true
