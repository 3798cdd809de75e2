"""Labeling friends as local or distant, and estimating homes. See docs/friends.md."""
