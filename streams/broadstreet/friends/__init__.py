"""The batch job that labels friends as local or distant. docs/friends.md describes it."""
