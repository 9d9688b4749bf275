"""The square root of a share price: Gemini searches for the price, then runs code. Needs GEMINI_API_KEY."""

import modelhook

reply = modelhook.generate(
    "gemini/gemini-4-hydrogen",
    "Find Alphabet's latest share price, then compute its square root with code.",
    tools=["web_search", "code_execution"],
)
for part in reply.parts:
    if isinstance(part, modelhook.ServerToolCall):
        print(f"[{part.name}] {part.arguments}")
print(reply.text)
for source in reply.citations:
    print(f"Source: {source.title} {source.url}")
