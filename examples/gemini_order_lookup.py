"""Gemini calls a Python function, and its answer is streamed. Needs GEMINI_API_KEY."""

import modelhook

ORDERS = {"123": "shipped, due on Friday", "456": "being packed"}


def get_order_status(order_id: str) -> str:
    """Look up the status of an order."""
    if order_id not in ORDERS:
        raise modelhook.ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


with modelhook.stream("gemini/gemini-4-hydrogen", "Where is order 123?", tools=[get_order_status]) as stream:
    for chunk in stream:
        print(chunk.text, end="", flush=True)
print()
