"""Genkit's `.prompt` files: a model, its settings and a template, in one file."""

from ._prompt import PromptFile, load

__all__ = ["PromptFile", "load"]
