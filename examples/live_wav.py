"""Asks a live model the question in a WAV file, and writes its spoken answer to another.

Set GEMINI_API_KEY, then: python examples/live_wav.py question.wav answer.wav
"""

import argparse
import asyncio
import sys
import wave
from pathlib import Path

import modelhook


async def ask(model: str, question: Path, answer: Path) -> None:
    recording = modelhook.Media.from_path(question)
    speech, rate = bytearray(), 0
    async with modelhook.live(model) as live:
        await live.send(recording)
        # A pause in the recording can start a reply that the rest of it then interrupts.
        interrupted = True
        while interrupted:
            interrupted = False
            async for chunk in live.turn():
                print(chunk.text, end="", flush=True)
                if chunk.audio:
                    speech += chunk.audio
                    rate = int(chunk.part.mime_type.partition("rate=")[2])
                if chunk.resumed and speech:
                    sys.exit("\nThe connection broke during the answer. Try again.")
                if chunk.interrupted:
                    interrupted = True
                    speech.clear()
            print()
    if not speech:
        sys.exit("The model gave no spoken answer.")
    with answer.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setparams((1, 2, rate, 0, "NONE", ""))
        wav.writeframes(speech)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", type=Path)
    parser.add_argument("answer", type=Path)
    parser.add_argument("--model", default="gemini/gemini-3.8-live")
    arguments = parser.parse_args()
    if arguments.answer.resolve() == arguments.question.resolve():
        parser.error("the answer would overwrite the question")
    try:
        asyncio.run(ask(arguments.model, arguments.question, arguments.answer))
    except (modelhook.ModelhookError, OSError) as error:
        sys.exit(str(error))
