"""Answers a question from the files in a folder, and lists the sources.

python examples/folder_questions.py ollama/qwen3 docs "How do I stream a reply?"

Name an embedding model last, such as ollama/all-minilm, to match by meaning as well as by words.
"""

import sys

import modelhook
from modelhook_local import FileSearch

model, folder, question = sys.argv[1:4]
embedder = sys.argv[4] if len(sys.argv) > 4 else None
reply = modelhook.generate(
    model,
    question,
    tools=[FileSearch(folder, embedder=embedder)],
    tool_choice="required",  # search first, then answer
    config={"temperature": 0},
)
print("Answer:", reply.text)
for source in reply.citations:
    print(f"Source: {source.title}" + (f", page {source.page}" if source.page else ""))
