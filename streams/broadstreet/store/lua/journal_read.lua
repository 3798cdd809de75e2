-- Returns an atomic snapshot of the checkpoint and the journal.
-- KEYS: progress, journal. ARGV: the first sequence number to return.
return {redis.call('HGETALL', KEYS[1]), redis.call('XRANGE', KEYS[2], ARGV[1], '+')}
