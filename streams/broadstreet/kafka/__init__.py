"""Everything that uses aiokafka. Only `patches` uses its private names."""
