"""Users' names, paths, source lines and values, on their way into a report or a message."""

from __future__ import annotations

import re

# What ends a line or steers a terminal, and what UTF-8 or XML cannot hold.
_NOT_TEXT = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def one_line(text: str) -> str:
    """Spell those characters as Python's escapes."""
    return _NOT_TEXT.sub(lambda found: ascii(found[0])[1:-1], text)


def shown(value: object) -> str:
    """Return a short `repr`, for an error message."""
    try:
        text = repr(value)
    except ValueError:  # Python prints no integer of thousands of digits
        return "a huge number"
    return text if len(text) <= 80 else f"{text[:77]}..."
