-- Reads one bucket of homes.
-- KEYS: its version, then its pages.
-- Returns the version, the time in ms, then {packed homes, expiry time in ms} for each page.
local reply = {redis.call('GET', KEYS[1]) or '', now_ms}
for i = 2, #KEYS do
  reply[i + 1] = {redis.call('GET', KEYS[i]) or '', redis.call('PEXPIRETIME', KEYS[i])}
end
return reply
