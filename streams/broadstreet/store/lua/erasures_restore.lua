-- Appends digests to the forgotten users, unless the string has changed since it was read.
-- KEYS: the forgotten digests, the pending erasures, the progress hash.
-- ARGV: the expected length in bytes, the packed digests, then the ids that are still stored.
-- Returns 1 if the digests were appended, else 0.
local forgotten, erasing, progress = unpack(KEYS)
if redis.call('STRLEN', forgotten) ~= tonumber(ARGV[1]) then
  return 0
end
redis.call('HSET', progress, 'forgotten', format_integer(redis.call('APPEND', forgotten, ARGV[2])))
call_many('SADD', erasing, ARGV, 3, #ARGV)
return 1
