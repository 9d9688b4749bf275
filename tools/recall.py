"""Holds a conversation of five times the model's window, then asks for facts from its first fifth.

It compares `Compact` with `Chat(keep=...)`. Run it as `tools/dev ollama python tools/recall.py`.
"""

import argparse
import os
import random

import ollama_server

import modelhook

FACTS = [
    ("My dog is called {}.", "What is my dog called?", ["Biscuit", "Pepper", "Waffles"]),
    ("I live in {}.", "Which city do I live in?", ["Leeds", "Porto", "Graz"]),
    ("My order number is {}.", "What is my order number?", ["48213", "77190", "30562"]),
    ("I am allergic to {}.", "What am I allergic to?", ["sesame", "walnuts", "shrimp"]),
    ("I work as a {}.", "What is my job?", ["welder", "pharmacist", "translator"]),
    ("My car is a {}.", "What car do I have?", ["Skoda", "Mazda", "Volvo"]),
    ("My birthday is in {}.", "In which month is my birthday?", ["February", "October", "August"]),
    ("I play the {}.", "Which instrument do I play?", ["cello", "oboe", "banjo"]),
]
SMALL_TALK = (
    ["This morning", "Last night", "After lunch", "On the way home", "At the weekend"],
    ["the weather", "the traffic", "the queue at the shop", "the film", "the garden", "the train"],
    ["was slower than usual", "turned out fine", "was rather dull", "kept me busy", "was a nice surprise"],
)


def prompts(chance, tokens, opening):
    """Small talk, whose first messages each hold a fact, and the questions with their answers."""
    chosen = [(told, asked, chance.choice(values)) for told, asked, values in FACTS]
    facts, said = [told.format(value) for told, _, value in chosen], []
    if opening:
        said, facts = facts, []
    while sum(len(each) for each in said) < tokens * 4.5:
        sentences = [" ".join(map(chance.choice, SMALL_TALK)) + "." for _ in range(12)]
        sentences.insert(chance.randrange(12), facts.pop(0) if facts else "")
        said.append(" ".join(filter(None, sentences)))
    return said, [(asked, value) for _, asked, value in chosen]


def recalled(model, messages, questions, **options):
    answers = [modelhook.Chat(model, messages=messages, **options).send(asked).text for asked, _ in questions]
    return sum(value.lower() in answer.lower() for answer, (_, value) in zip(answers, questions, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=1024)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--opening", action="store_true", help="open with the facts, one a message")
    arguments = parser.parse_args()
    os.environ["OLLAMA_HOST"] = ollama_server.URL
    model, limit = f"ollama/{ollama_server.CHAT}", arguments.window - 64
    said, questions = prompts(random.Random(arguments.seed), 5 * arguments.window, arguments.opening)
    config = {"num_ctx": arguments.window, "max_output_tokens": 24}
    compact = [modelhook.Compact(max_tokens=limit)]
    chat = modelhook.Chat(model, config=config, middleware=compact)
    for prompt in said:
        chat.send(prompt)
    keep = limit * len(said) // modelhook.estimate_tokens(chat.messages)
    print(f"{len(said)} exchanges, {len(chat.spent) - len(said)} summaries")
    print(f"The largest request had {max(each.input_tokens for each in chat.spent)} tokens")
    for label, options in ("Compact", {"middleware": compact}), (f"keep={keep}", {"keep": keep}):
        right = recalled(model, chat.messages, questions, config=config, **options)
        print(f"{label}: {right} of {len(questions)} early facts", flush=True)


if __name__ == "__main__":
    main()
