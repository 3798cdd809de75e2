-- Removes one member from each window. KEYS: the windows. ARGV: a member for each.
for index, window in ipairs(KEYS) do
  redis.call('ZREM', window, ARGV[index])
end
