"""Computer Use."""
