-- Removes the row that starts with a digest from a field of packed rows.
-- KEYS: the hash. ARGV: the field, the size of a row in bytes, the packed digest.
local rows, size = redis.call('HGET', KEYS[1], ARGV[1]) or '', tonumber(ARGV[2])
local start = string.find(rows, ARGV[3], 1, true)
while start and (start - 1) % size ~= 0 do
  start = string.find(rows, ARGV[3], start + 1, true)
end
if start then
  redis.call('HSET', KEYS[1], ARGV[1], rows:sub(1, start - 1) .. rows:sub(start + size))
end
