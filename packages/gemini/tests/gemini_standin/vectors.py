"""Embeddings and token counts that depend only on the text."""

import math
import random

from .wire import objects_in

FULL_DIMENSIONS = 3072


def embedding(text, dimensions=FULL_DIMENSIONS):
    generator = random.Random(text)
    values = [generator.uniform(-1, 1) for _ in range(dimensions)]
    length = math.hypot(*values)
    return [round(value / length, 8) for value in values]


def text_in(value):
    return " ".join(each["text"] for each in objects_in(value) if isinstance(each.get("text"), str))


def count_tokens(value):
    """One token for each word, function call and function result."""
    calls = [each for each in objects_in(value) if each.keys() & {"functionCall", "functionResponse"}]
    return len(text_in(value).split()) + len(calls)
