-- Removes the same names from several hashes or sets.
-- KEYS: the keys. ARGV: HDEL, SREM or ZREM, then the names.
for _, key in ipairs(KEYS) do
  call_many(ARGV[1], key, ARGV, 2, #ARGV)
end
