"""For a plugin's command that prints other people's text, which must not act on the terminal."""

from ._terminal.text import as_json, escaped, note, one_line

__all__ = ["as_json", "escaped", "note", "one_line"]
