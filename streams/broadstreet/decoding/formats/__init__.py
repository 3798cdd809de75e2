"""The JSON formats of a post, one module for each source.

No record matches two formats: a field typed `None` belongs to a format that `format_detection`
prefers. The format that is tried first therefore changes only the speed.
"""
