-- Sets users' latest events. KEYS: their keys. ARGV: an event for each, or '' to delete the key,
-- then the TTL in seconds.
local ttl_s = ARGV[#ARGV]
for index, key in ipairs(KEYS) do
  if ARGV[index] == '' then
    redis.call('DEL', key)
  else
    redis.call('SET', key, ARGV[index], 'EX', ttl_s)
  end
end
