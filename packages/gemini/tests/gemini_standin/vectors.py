"""Embeddings and token counts that depend only on the text."""

import math
import random

from .wire import objects_in

FULL_DIMENSIONS = 3072
COUNTED_PARTS = {"functionCall", "functionResponse", "inlineData", "fileData"}


def embedding(text, dimensions=FULL_DIMENSIONS):
    generator = random.Random(text)
    values = [generator.uniform(-1, 1) for _ in range(dimensions)]
    length = math.hypot(*values)
    return [round(value / length, 8) for value in values]


def text_in(value):
    return " ".join(each["text"] for each in objects_in(value) if isinstance(each.get("text"), str))


def count_tokens(value):
    """One token for each word of text or of a function's result, and for each call, result and attachment."""
    found = [each for each in objects_in(value) if each.keys() & COUNTED_PARTS]
    results = [each["functionResponse"].get("response") for each in found if "functionResponse" in each]
    return len(text_in(value).split()) + len(found) + str(results).count(" ")
