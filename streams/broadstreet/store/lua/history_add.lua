-- Appends visits to users' fields in period hashes, and adds each period to its shard's index.
-- KEYS: the hashes. ARGV: three columns with a value for each, then the TTL in seconds and the record
-- size in bytes. The columns are distinct user ids (one per line), each user's record count (2 bytes,
-- little-endian), and the records.
local MAX_FIELD_BYTES = 4096 -- an append copies the field, so further records go to a string
local ttl_s, record_bytes = ARGV[#ARGV - 1], tonumber(ARGV[#ARGV])

for index, key in ipairs(KEYS) do
  local lines, counts, records = ARGV[index], ARGV[#KEYS + index], ARGV[2 * #KEYS + index]
  local users, user_count = {}, 0
  for user in string.gmatch(lines, '[^\n]+') do
    user_count = user_count + 1
    users[user_count] = user
  end

  local stored, fields, offset = redis.call('HMGET', key, unpack(users)), {}, 0
  for row, user in ipairs(users) do
    local low, high = string.byte(counts, 2 * row - 1, 2 * row)
    local size = (low + 256 * high) * record_bytes
    local value, added = stored[row] or '', string.sub(records, offset + 1, offset + size)
    local has_overflow = #value % record_bytes ~= 0
    if has_overflow or #value + size > MAX_FIELD_BYTES then
      redis.call('APPEND', key .. ':' .. user, added)
      redis.call('EXPIRE', key .. ':' .. user, ttl_s)
      added = has_overflow and '' or '+'
    end
    fields[2 * row - 1], fields[2 * row], offset = user, value .. added, offset + size
  end
  redis.call('HSET', key, unpack(fields))
  redis.call('EXPIRE', key, ttl_s)
  local periods, period = string.match(key, '^(.*):(%d+)$')
  redis.call('ZADD', periods, period, period)
  redis.call('EXPIRE', periods, ttl_s)
end
