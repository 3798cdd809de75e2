"""Jobs that run a worker or its stages: replay, demo, erasure and the local deployment."""
