"""Lets a model run Python: at Google on Gemini, and in a sandbox on this machine for any other model.

python examples/code_execution.py ollama/qwen3
python examples/code_execution.py gemini/gemini-3.8-flash
"""

import sys

import modelhook


def ask(tool_choice: str) -> modelhook.Reply:
    return modelhook.generate(
        sys.argv[1],
        "Use Python to print 1234 * 5678.",
        tools=["code_execution"],
        tool_choice=tool_choice,
        config={"temperature": 0},
    )


try:
    reply = ask("required")  # a small model would rather talk about the code than run it
except modelhook.UnsupportedError:  # raised before any request: a server's own tool cannot be forced
    reply = ask("auto")

for part in reply.parts:
    if isinstance(part, modelhook.ServerToolCall):
        print("Code:", part.arguments.get("code"))
    elif isinstance(part, modelhook.ServerToolResult):
        print("Result:", part.content)
print("Answer:", reply.text)
