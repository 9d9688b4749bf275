"""CPU and memory of a live session over an hour's worth of audio each way, beside google-genai's own session.

    tools/dev bench live [--minutes 60]

The stand-in sends as fast as the client takes it. Each client is a process of its own. Linux only.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

MODEL = "gemini-3.8-live"
FRAMES_A_MINUTE = 1500  # of 40 ms
FRAMES_A_TURN = 250
MICROPHONE, SPEECH = os.urandom(1280), os.urandom(1920)


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


async def measure(frames, send, speech, pause=0.0):
    async def talk():
        for _ in range(frames):
            await send()

    talking = asyncio.create_task(talk())
    start, peaks, count = time.process_time(), [peak_megabytes()], 0
    async for _ in speech:
        count += 1
        if pause and count % 10 == 0:
            await asyncio.sleep(pause)
        if count in (frames // 6, frames):
            peaks.append(peak_megabytes())
        if count == frames:
            break
    await talking
    early, late = (peak - peaks[0] for peak in peaks[1:])
    print(f"{time.process_time() - start:.1f} s | {early:.1f} MB | {late:.1f} MB |")


async def with_modelhook(frames, pause=0.0):
    import modelhook

    async with modelhook.live(f"gemini/{MODEL}") as live:
        speech = (chunk.audio async for chunk in live if chunk.audio)
        await measure(frames, lambda: live.send_audio(MICROPHONE), speech, pause)


async def with_sdk(frames):
    from google import genai

    options = {"api_version": "v1beta", "async_client_args": {"compression": None}}
    client = genai.Client(vertexai=False, http_options=options)
    blob = {"data": MICROPHONE, "mime_type": "audio/pcm;rate=16000"}
    async with client.aio.live.connect(model=MODEL) as session:

        async def speech():
            while True:
                async for message in session.receive():
                    if message.server_content.model_turn:
                        yield message.server_content.model_turn.parts[0].inline_data.data

        await measure(frames, lambda: session.send_realtime_input(audio=blob), speech())


CLIENTS = {
    "modelhook": with_modelhook,
    "modelhook, slow reader": lambda frames: with_modelhook(frames, pause=0.004),
    "google-genai": with_sdk,
}


def main(minutes):
    sys.path.append(str(Path(__file__).parents[2] / "packages" / "gemini" / "tests"))
    from live_standin import DONE, LiveStandIn, audio, said

    frame = json.dumps(audio(SPEECH)).encode()

    async def stream(peer):
        async def listen():
            async for _ in peer.socket:
                pass

        listening = asyncio.create_task(listen())
        for _ in range(minutes * FRAMES_A_MINUTE // FRAMES_A_TURN):
            await peer.play([said("Ten seconds of speech. " * 6), *[frame] * FRAMES_A_TURN, DONE, 0])
        await listening

    print(
        f"| Client | CPU | Peak growth after {minutes / 6:g} min | After {minutes} min |\n|---|---|---|---|"
    )
    own = {name: value for name, value in os.environ.items() if not name.startswith(("GOOGLE_", "GEMINI_"))}
    with LiveStandIn() as server:
        for name in CLIENTS:
            server.play([stream])
            print(f"| {name} | ", end="", flush=True)
            command = [sys.executable, __file__, "--minutes", str(minutes), "--client", name]
            subprocess.run(command, env=own | server.environment | {"no_proxy": "127.0.0.1"}, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--client", choices=CLIENTS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.client:
        asyncio.run(CLIENTS[arguments.client](arguments.minutes * FRAMES_A_MINUTE))
    else:
        main(arguments.minutes)
