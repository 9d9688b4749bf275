"""A guarded Chromium for modelhook's Computer Use."""

from ._browser import Browser

__all__ = ["Browser"]
