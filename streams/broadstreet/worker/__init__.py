"""The worker process. `topology` shows its stages, and `session` its recovery."""
