"""Tells from the text of a post whether its author is sick."""
