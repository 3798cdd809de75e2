"""All access to Redis. docs/redis.md lists the keys."""
