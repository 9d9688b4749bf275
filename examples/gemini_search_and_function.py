"""Google Search, a function of your own and typed output in one call. Needs GEMINI_API_KEY."""

from pydantic import BaseModel

import modelhook
from modelhook_gemini import GoogleSearch


class Advice(BaseModel):
    city: str
    celsius: float
    wear: list[str]


def list_wardrobe() -> list[str]:
    """List the clothes that the user owns."""
    return ["parka", "raincoat", "shorts", "wool hat"]


reply = modelhook.generate(
    "gemini/gemini-4-hydrogen",
    "Look up today's weather in Tromsø, and pick what I should wear from my wardrobe.",
    tools=[GoogleSearch(), list_wardrobe],
    output=Advice,
)
print(f"{reply.output.celsius:g} degrees in {reply.output.city}: wear {', '.join(reply.output.wear)}")
for source in reply.citations:
    print(f"Source: {source.title} {source.url}")
