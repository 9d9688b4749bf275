"""Function calls whose arguments arrive in pieces, as Vertex AI can stream them. No I/O."""

import re
from typing import Any

from .encode import Wire

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\[['"](.*?)['"]\]""")
_MAX_DEPTH = 200


def joined_calls(parts: list[Wire]) -> list[Wire]:
    """The parts, with the pieces of each call joined. A call that never ended is left with `willContinue`."""
    joined: list[Wire] = []
    open_part: Wire | None = None
    pieces: list[Wire] = []
    for part in parts:
        call = part.get("functionCall")
        if call is None or not (open_part or call.get("willContinue") or "partialArgs" in call):
            joined.append(part)
            continue
        if open_part is None:
            open_part, pieces = {"functionCall": {}}, []
            joined.append(open_part)
        pieces += call.get("partialArgs", ())
        whole = open_part["functionCall"] | call
        open_part.update(part, functionCall=whole)
        if not call.get("willContinue"):
            whole.pop("willContinue", None)
            whole.pop("partialArgs", None)
            whole["args"] = _arguments(pieces, whole.get("args") or {})
            open_part = None
    return joined


def _arguments(pieces: list[Wire], arguments: Wire) -> Wire:
    values: Wire = {}
    for piece in pieces:
        if "stringValue" in piece:
            values.setdefault(piece["jsonPath"], []).append(piece["stringValue"])
        else:
            values[piece["jsonPath"]] = piece.get("numberValue", piece.get("boolValue"))
    for path, value in values.items():
        steps = [int(index) if index else key or quoted for key, index, quoted in _STEP.findall(path)]
        if len(steps) > _MAX_DEPTH:
            raise ValueError(f"an argument is nested more than {_MAX_DEPTH} levels deep")
        holder: Any = arguments
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            new: Any = [] if isinstance(following, int) else {}
            if following is None:
                new = "".join(value) if isinstance(value, list) else value
            if isinstance(holder, dict):
                holder.setdefault(step, new)
            elif step == len(holder):
                holder.append(new)
            holder = holder[step]
    return arguments
