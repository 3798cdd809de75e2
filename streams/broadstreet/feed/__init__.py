"""Sending files to the input topics. See docs/feeding.md.

`staging.StagedRecords` reads and sorts files, with no servers. `sender.open_sender` sends them.
"""
