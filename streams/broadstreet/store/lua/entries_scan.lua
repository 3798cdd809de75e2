-- Runs one scan step on each of several hashes or sorted sets. Stops early once it has read about
-- 20,000 entries, so that no call blocks the server for long.
-- KEYS: n keys. ARGV: n cursors, HSCAN or ZSCAN, a Lua pattern for the values, then a glob
-- pattern for the names, which is '*' for a hash.
-- Returns, for each key that it reached: the next cursor, a tab, the matching names one per line, a
-- tab, and their concatenated values.
local n = #KEYS
local command, pattern, glob = unpack(ARGV, n + 1)
local replies, budget = {}, 20000
for i, key in ipairs(KEYS) do
  local step = redis.call(command, key, ARGV[i], 'MATCH', glob, 'COUNT', '5000')
  local entries, names, values, count = step[2], {}, {}, 0
  for position = 2, #entries, 2 do
    if string.find(entries[position], pattern) then
      count = count + 1
      names[count], values[count] = entries[position - 1], entries[position]
    end
  end
  replies[i] = step[1] .. '\t' .. table.concat(names, '\n') .. '\t' .. table.concat(values)
  budget = budget - (glob == '*' and #entries / 2 or math.min(redis.call('ZCARD', key), 5000))
  if budget <= 0 then
    break
  end
end
return replies
