-- Appends the digests of deleted posts, and trims the entries that have expired.
-- KEYS: the stream. ARGV: digests, time to live in seconds.
local oldest_ms = string.format('%d', math.max(0, now_ms - ARGV[2] * 1000))
redis.call('XADD', KEYS[1], 'MINID', oldest_ms, '*', 'posts', ARGV[1])
redis.call('EXPIRE', KEYS[1], ARGV[2])
