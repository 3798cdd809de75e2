-- Stores the configuration fields that are absent, or replaces all of them if no worker is live.
-- KEYS: the setup hash, the workers hash. ARGV: 1 to replace or 0, then field names and values.
-- Returns the stored fields, and the latest lease deadline in ms of any live worker, or 0.
local setup, workers = unpack(KEYS)
local latest_deadline_ms = 0
for _, deadline in ipairs(redis.call('HVALS', workers)) do
  if tonumber(deadline) >= now_ms then
    latest_deadline_ms = math.max(latest_deadline_ms, tonumber(deadline))
  end
end
local command = ARGV[1] == '1' and latest_deadline_ms == 0 and 'HSET' or 'HSETNX'
for index = 2, #ARGV, 2 do
  redis.call(command, setup, ARGV[index], ARGV[index + 1])
end
return {redis.call('HGETALL', setup), latest_deadline_ms}
