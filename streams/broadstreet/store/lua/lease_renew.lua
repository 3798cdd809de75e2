-- Returns the holder's new deadline in ms, or nil if the holder is not registered.
-- KEYS: deadlines by worker. ARGV: the holder, and the lease duration in ms.
local workers, holder, deadline = KEYS[1], ARGV[1], now_ms + ARGV[2]
if redis.call('HEXISTS', workers, holder) == 0 then
  return nil
end
redis.call('HSET', workers, holder, format_integer(deadline))
return deadline
