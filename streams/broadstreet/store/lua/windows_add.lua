-- Adds one member to each window, with one ZADD for each run of equal windows.
-- KEYS: the windows. ARGV: a member for each, ending in its time, then the TTL in seconds.
local call, match = redis.call, string.match
local ttl_s, arguments, count = ARGV[#ARGV], {}, 0
for index = 1, #KEYS do
  local window, member = KEYS[index], ARGV[index]
  arguments[count + 1], arguments[count + 2] = match(member, '%d+$', -10), member
  count = count + 2
  if KEYS[index + 1] ~= window then
    call('ZADD', window, unpack(arguments, 1, count))
    call('EXPIRE', window, ttl_s)
    count = 0
  end
end
