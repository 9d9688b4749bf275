"""Help with misspelt names."""

from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with a leading space that offers the near matches, or "" if there are none."""
    import difflib

    near = difflib.get_close_matches(name.lower(), list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
