-- Adds labels to a generation that is not yet published.
-- KEYS: n users' labels.
-- ARGV: n newline-separated lists of friends; n strings of their 4-character codes; the expiry in ms.
local n = #KEYS
for i, key in ipairs(KEYS) do
  local codes, entries, count = ARGV[n + i], {}, 0
  for friend in string.gmatch(ARGV[i], '[^\n]+') do
    entries[count + 1], entries[count + 2] = friend, string.sub(codes, 2 * count + 1, 2 * count + 4)
    count = count + 2
  end
  call_many('HSET', key, entries, 1, count)
  redis.call('PEXPIREAT', key, ARGV[2 * n + 1])
end
