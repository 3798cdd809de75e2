-- Returns ranked users as one MessagePack list, which the client decodes faster than a reply for
-- each. KEYS: the ranking. ARGV: the first and the last rank.
return cmsgpack.pack(redis.call('ZRANGE', KEYS[1], ARGV[1], ARGV[2]))
