"""Python in Monty's sandbox.

Monty's own program runs the code. Its Python bindings hang after a fork, and can abort the interpreter
as it exits.
"""

import re
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

from modelhook import PluginError, Tool, ToolOutput, Toolset

from ._builtin import builtin, check_limits
from ._cancellation import Cancellation, off_loop

_DESCRIPTION = (
    "Run Python code and get what it prints. Use it to calculate. It has no files, network or packages: "
    "only modules such as math, statistics, decimal, datetime, re and json."
)
_MODULES = (
    "base64, bisect, collections, copy, csv, dataclasses, datetime, decimal, functools, hashlib, itertools, "
    "json, math, random, re, statistics, time, typing, unicodedata"
)
_FENCED = re.compile(r"\s*```[\w ]*\r?\n(.*)```\s*", re.DOTALL)
# Monty ends its stderr with the time taken, then the last expression's value or the error.
_TIME = r"\d{1,3}(?:\.\d+)?[nμµm]?s ❯ "
_BEFORE_VALUE = re.compile(rf"{_TIME}(?:None\n\Z)?")
_BEFORE_ERROR = re.compile(rf"{_TIME}(?:error: )?|\Aerror:\n")
_ENDING_BYTES = 64


@dataclass(frozen=True, kw_only=True)
class CodeExecution(Toolset):
    """Runs the model's Python with no files or network. Each call starts afresh."""

    timeout: float = 10
    """Seconds for one piece of code."""
    max_memory: int = 256 * 1024**2
    """Bytes."""
    max_output: int = 20_000
    """Bytes. Code that prints more is stopped."""

    def __post_init__(self) -> None:
        check_limits(timeout=self.timeout, max_memory=self.max_memory, max_output=self.max_output)

    async def list_tools(self) -> list[Tool]:
        code = {"type": "string", "description": "Python source that prints its result."}
        return [builtin("code_execution", _DESCRIPTION, self.run, repeatable=True, code=code)]

    async def run(self, code: str) -> ToolOutput:
        """The content is {"outcome": "ok" | "failed" | "timeout", "output": text}, at times with a "note"."""
        outcome, output = await off_loop(lambda cancellation: self._execute(_source(code), cancellation))
        content = {"outcome": outcome, "output": output}
        if not output:
            content["note"] = "Nothing was printed. Run it again with print() to see a result."
        elif outcome == "failed" and "\nModuleNotFoundError: " in output:
            content["note"] = f"Nothing can be installed. Use plain Python and these modules: {_MODULES}."
        return ToolOutput(content, is_error=outcome != "ok")

    def _execute(self, code: str, cancellation: Cancellation) -> tuple[str, str]:
        # Monty's own time limit is for when this process is killed first.
        limits = [
            f"--max-memory={self.max_memory}",
            f"--max-feed-duration={self.timeout + 1}",
            "--max-sleep=inf",
        ]
        with tempfile.TemporaryDirectory(prefix="modelhook-") as folder, ThreadPoolExecutor(2) as threads:
            Path(folder, "main.py").write_bytes(code.encode(errors="replace"))
            with cancellation.process(
                [_monty(), *limits, "main.py"], cwd=folder, stdin=DEVNULL, stderr=PIPE
            ) as monty:

                def read(pipe: IO[bytes] | None) -> bytes:
                    assert pipe is not None
                    if len(data := pipe.read(room)) == room:
                        monty.kill()
                    return data

                room = self.max_output + _ENDING_BYTES
                reads = [threads.submit(read, pipe) for pipe in (monty.stdout, monty.stderr)]
                if late := wait(reads, self.timeout).not_done:
                    monty.kill()
                printed, ending = (each.result().decode(errors="replace") for each in reads)
                failed = monty.wait() != 0
        ending = (_BEFORE_ERROR if failed else _BEFORE_VALUE).sub("", ending)
        output = printed + ("\n" if ending and printed[-1:] not in "\n" else "") + ending
        if len(output.encode()) > self.max_output:
            kept = output.encode()[: self.max_output].decode(errors="ignore")
            return "failed", f"{kept}\nStopped: the output passed {self.max_output} bytes. Print less."
        if late:
            return "timeout", f"{output}Stopped: the code ran for more than {self.timeout:g} s."
        return ("failed", output or "The sandbox crashed.") if failed else ("ok", output)


def _source(code: str) -> str:
    """The code without a Markdown fence or an indent around the whole of it, neither of which could run."""
    if fenced := _FENCED.fullmatch(code):
        code = fenced[1]
    return textwrap.dedent(code) if code.lstrip("\r\n").startswith((" ", "\t")) else code


@cache
def _monty() -> str:
    for file in metadata.files("pydantic-monty-runtime") or ():
        if file.name in ("monty", "monty.exe") and (path := Path(str(file.locate()))).is_file():
            return str(path.resolve())
    raise PluginError("The sandbox's program is missing. Reinstall pydantic-monty-runtime.")
