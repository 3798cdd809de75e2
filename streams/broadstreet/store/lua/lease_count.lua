-- Returns the number of workers whose lease has not expired. KEYS: deadlines by worker.
local live = 0
for _, deadline in ipairs(redis.call('HVALS', KEYS[1])) do
  live = live + (tonumber(deadline) >= now_ms and 1 or 0)
end
return live
