"""For a plugin's command that prints other people's text, which must not act on the terminal."""

from ._terminal.text import as_json, dollars, escaped, note, one_line, print_table

__all__ = ["as_json", "dollars", "escaped", "note", "one_line", "print_table"]
