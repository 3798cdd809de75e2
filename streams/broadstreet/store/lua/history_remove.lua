-- Removes records from users' fields, and from their overflow strings.
-- KEYS: n period hashes. ARGV: n user ids, n runs of records to remove, the record size in bytes.
local n = #KEYS
local record_bytes = tonumber(ARGV[2 * n + 1])

-- Returns the whole records of `value` that are not keys of `removed`.
local function filter_records(value, removed)
  local kept = {}
  for last = record_bytes, #value, record_bytes do
    local record = string.sub(value, last - record_bytes + 1, last)
    if not removed[record] then
      kept[#kept + 1] = record
    end
  end
  return table.concat(kept)
end

for index, key in ipairs(KEYS) do
  local user, records, removed = ARGV[index], ARGV[n + index], {}
  for last = record_bytes, #records, record_bytes do
    removed[string.sub(records, last - record_bytes + 1, last)] = true
  end
  local stored = redis.call('HGET', key, user) or ''
  local value = filter_records(stored, removed)
  if #stored % record_bytes ~= 0 then
    local overflow_key = key .. ':' .. user
    local overflow = filter_records(redis.call('GET', overflow_key) or '', removed)
    if overflow == '' then
      redis.call('UNLINK', overflow_key)
    else
      redis.call('SET', overflow_key, overflow, 'KEEPTTL')
      value = value .. '+'
    end
  end
  if value == '' then
    redis.call('HDEL', key, user)
  else
    redis.call('HSET', key, user, value)
  end
end
