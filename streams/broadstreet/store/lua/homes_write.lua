-- Replaces one bucket of homes, unless it has been written since it was read.
-- KEYS: its version, then its pages.
-- ARGV: the version that was read, a new version, then each page's packed homes and expiry in ms.
-- Returns 1 if written, else 0.
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then
  return 0
end
local last_ms = 0
for i = 2, #KEYS do
  local homes, expires_ms = ARGV[2 * i - 1], ARGV[2 * i]
  if homes == '' then
    redis.call('DEL', KEYS[i])
  else
    redis.call('SET', KEYS[i], homes, 'PXAT', expires_ms)
    last_ms = math.max(last_ms, tonumber(expires_ms))
  end
end
if last_ms > 0 then
  redis.call('SET', KEYS[1], ARGV[2], 'PXAT', format_integer(last_ms))
else
  redis.call('DEL', KEYS[1])
end
return 1
