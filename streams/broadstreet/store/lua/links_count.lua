-- KEYS: users' links. Returns each one's number of mutual friends.
local counts = {}
for i, key in ipairs(KEYS) do
  counts[i] = redis.call('ZCOUNT', key, '3', '3')
end
return counts
