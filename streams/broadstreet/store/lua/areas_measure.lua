-- Returns each partition's length, and a hash of its last chunk. KEYS: the partitions' lists.
local replies = {}
for index, key in ipairs(KEYS) do
  replies[index] = { redis.call('LLEN', key), redis.sha1hex(redis.call('LINDEX', key, '-1') or '') }
end
return replies
