"""Answers a question from the files in a folder, and lists the sources.

python examples/folder_questions.py ollama/qwen3 docs "How do I stream a reply?"
"""

import sys

import modelhook
from modelhook_local import FileSearch

model, folder, question = sys.argv[1:]
reply = modelhook.generate(
    model,
    question,
    tools=[FileSearch(folder)],
    tool_choice="required",  # search first, then answer
    config={"temperature": 0},
)
print("Answer:", reply.text)
for source in reply.citations:
    print(f"Source: {source.title}" + (f", page {source.page}" if source.page else ""))
