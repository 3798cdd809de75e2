"""Escapes user input in CSV files that a spreadsheet may open."""

import re

# Ids such as -42 and @ana begin like formulas, but can call nothing, so they are not escaped.
_FORMULA = re.compile(r"\s*(=|[-+@](?![\w.-]*\Z))")


def escape_formula(text: str) -> str:
    """Return `text`, prefixed with an apostrophe if a spreadsheet would evaluate it.

    >>> escape_formula("=1+1"), escape_formula("@SUM(A1)"), escape_formula("-42")
    ("'=1+1", "'@SUM(A1)", '-42')
    """
    return "'" + text if _FORMULA.match(text) else text
