"""Pseudonyms and digests, which replace user and post ids before they are stored."""
