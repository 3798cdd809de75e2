"""Errors that a user can correct."""


class UserError(Exception):
    """An error whose one-line message names the cause and the fix. It prints no traceback."""
