-- Deletes KEYS, freeing large ones in the background.
for _, key in ipairs(KEYS) do
  redis.call('UNLINK', key)
end
