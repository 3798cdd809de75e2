-- Replaces the holder's leases with the named ones, and deletes those of expired workers.
-- Returns the deadline in ms, or nil if another live worker holds one.
-- KEYS: deadlines by worker, workers by lease, sequence numbers by worker, progress, journal, setup.
-- ARGV: the holder, the lease duration in ms, the allowed clock skew in ms, the setup fields that
-- the holder requires (a MessagePack map), then the names.
local workers, leases, read, progress, _, setup = unpack(KEYS)
local holder, duration_ms, skew_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

for name, value in pairs(cmsgpack.unpack(ARGV[4])) do
  if redis.call('HGET', setup, name) ~= value then
    return redis.error_reply('FENCED')
  end
end

local function is_live(worker)
  local deadline = redis.call('HGET', workers, worker)
  return worker ~= holder and deadline and deadline + skew_ms >= now_ms
end

for index = 5, #ARGV do
  local worker = redis.call('HGET', leases, ARGV[index])
  if worker and is_live(worker) then
    return nil
  end
end

-- A holder that changes its leases keeps its index, and so still needs its unread entries.
local read_through = redis.call('HGET', read, holder) or redis.call('HGET', progress, 'serial')
for _, name in ipairs(redis.call('HKEYS', leases)) do
  if not is_live(redis.call('HGET', leases, name)) then
    redis.call('HDEL', leases, name)
  end
end
for _, worker in ipairs(redis.call('HKEYS', read)) do
  if not is_live(worker) then
    redis.call('HDEL', read, worker)
    redis.call('HDEL', workers, worker)
  end
end

for index = 5, #ARGV do
  redis.call('HSET', leases, ARGV[index], holder)
end
redis.call('HSET', read, holder, read_through or '0')
redis.call('HSET', workers, holder, format_integer(now_ms + duration_ms))
return now_ms + duration_ms
