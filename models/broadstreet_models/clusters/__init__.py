"""Prospective space-time cluster detection. See docs/clusters.md."""
