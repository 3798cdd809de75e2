"""The read side, shared by the commands and the HTTP API."""
