-- Appends one entry to the journal and updates the checkpoint. Returns the entry's sequence number,
-- or nil, having changed nothing, if a field of the checkpoint is not as expected.
-- ARGV: the change (MessagePack), the entry, forgotten digests, other withdrawals, the
-- expected and the new value of each of the change's fields, and then the value of each of its
-- quarantine fields, which is empty to delete the field.
local progress, journal, counts, erasing, forgotten, quarantine, authors, withdrawn = unpack(KEYS)
local change = cmsgpack.unpack(ARGV[1])

local stored, updates = redis.call('HMGET', progress, 'newest', 'frontier', unpack(change.fields)), {}
for index, field in ipairs(change.fields) do
  if (stored[2 + index] or '') ~= ARGV[3 + 2 * index] then
    return nil
  end
  updates[2 * index - 1], updates[2 * index] = field, ARGV[4 + 2 * index]
end

local sequence_number = redis.call('HINCRBY', progress, 'serial', '1')
redis.call('XADD', journal, format_integer(sequence_number) .. '-0', 'entry', ARGV[2])
redis.call('EXPIRE', journal, change.ttl_s)

local newest = stored[1] or '-1'
local frontier = stored[2] or newest
if tonumber(change.frontier) > tonumber(frontier) then
  frontier = change.frontier
end
redis.call('HSET', progress, 'frontier', frontier, unpack(updates))
if tonumber(change.newest) > tonumber(newest) then
  redis.call('HSET', progress, 'newest', change.newest, 'live', change.live)
end

if #change.authors > 0 then
  redis.call('ZADD', authors, 'GT', unpack(change.authors))
  redis.call('ZREMRANGEBYRANK', authors, '0', change.last_dropped_author)
  redis.call('EXPIRE', authors, change.ttl_s)
end
for index, field in ipairs(change.quarantine) do
  local post = ARGV[4 + 2 * #change.fields + index]
  if post == '' then
    redis.call('HDEL', quarantine, field)
  else
    redis.call('HSET', quarantine, field, post)
  end
end
if #change.quarantine > 0 then
  redis.call('EXPIRE', quarantine, change.ttl_s)
  redis.call('HINCRBY', progress, 'quarantine', '1')
end

for name, count in pairs(change.counts) do
  redis.call('HINCRBY', counts, name, count)
end

if ARGV[3] ~= '' then
  local byte_count = redis.call('APPEND', forgotten, ARGV[3])
  redis.call('HSET', progress, 'forgotten', format_integer(byte_count))
  call_many('SADD', erasing, change.erasing, 1, #change.erasing)
end
if ARGV[4] ~= '' then
  redis.call('APPEND', withdrawn, ARGV[4])
  redis.call('EXPIRE', withdrawn, change.ttl_s)
end
return sequence_number
