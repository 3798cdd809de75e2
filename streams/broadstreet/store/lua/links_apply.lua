-- Records follows on one side each. A score is 1 if the key's owner follows the member, 2 if the
-- member follows the owner, and 3 if both.
-- KEYS: n users' links. ARGV: n other users, n masks of the bits to change, n new values of them.
local n = #KEYS
for i, key in ipairs(KEYS) do
  local other, mask, bits = ARGV[i], tonumber(ARGV[n + i]), tonumber(ARGV[2 * n + i])
  if mask ~= 3 then
    bits = bits + bit.band(tonumber(redis.call('ZSCORE', key, other)) or 0, 3 - mask)
  end
  if bits == 0 then
    redis.call('ZREM', key, other)
  else
    redis.call('ZADD', key, format_integer(bits), other)
  end
end
