-- Restores the state from before run_count runs. Offsets are kept, so those labels are not reread.
-- KEYS: state, undo, lock. ARGV: a new revision, run_count (0 for all).
-- Returns the summary before and after.
local revision, run_count = ARGV[1], tonumber(ARGV[2])
local before = redis.call('HGET', KEYS[1], 'summary')
local undone = {'{}', ''}
if run_count > 0 then
  undone = redis.call('LPOP', KEYS[2], format_integer(2 * run_count))
else
  redis.call('DEL', KEYS[2])
end
if not (before and undone) then
  return {'', ''}
end
local summary, corrections = undone[#undone - 1], undone[#undone]
redis.call('HSET', KEYS[1], 'revision', revision, 'summary', summary, 'lessons', corrections,
  'taught_ms', '0')
redis.call('DEL', KEYS[3])
return {before, summary}
