-- Runs before every script. The last argument is the caller's lease deadline, in milliseconds of
-- this server's clock, or 0. A caller whose lease has expired must not write.
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
local deadline_ms = tonumber(table.remove(ARGV))
if deadline_ms > 0 and now_ms > deadline_ms then
  return redis.error_reply('FENCED')
end

-- The next argument from the end is empty, or packs all keys and the leading arguments. That is
-- quicker to parse. A cluster also refuses declared keys of different slots, whereas a script with
-- no shebang line may use any key of its node.
local KEYS, ARGV = KEYS, ARGV
local packed = table.remove(ARGV)
if packed ~= '' then
  local keys, leading = unpack(cmsgpack.unpack(packed))
  KEYS = keys
  if #leading > 0 then
    for _, argument in ipairs(ARGV) do
      leading[#leading + 1] = argument
    end
    ARGV = leading
  end
end

-- Pass every number to redis.call through this: Redis 7.2.0 to 7.2.4 would convert 1700000000 to
-- '1.7e+9', which no command accepts as an integer.
local function format_integer(number)
  return string.format('%d', number)
end

-- Runs a variadic command on values[first..last], in chunks that fit Lua's stack.
local function call_many(command, key, values, first, last)
  for from = first, last, 4000 do
    redis.call(command, key, unpack(values, from, math.min(from + 3999, last)))
  end
end

