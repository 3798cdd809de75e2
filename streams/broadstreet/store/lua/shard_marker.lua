-- Returns a shard's marker, which is new if its node has been flushed.
-- KEYS: the shard's metadata. ARGV: the marker to store if there is none.
local marker = redis.call('HGET', KEYS[1], 'mark')
if not marker then
  redis.call('HSET', KEYS[1], 'mark', ARGV[1])
end
return marker or ARGV[1]
