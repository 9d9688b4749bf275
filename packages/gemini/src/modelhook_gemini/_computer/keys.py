"""Turns the many spellings of a key into the one that a `Computer` takes."""

import re
from collections.abc import Sequence

from modelhook import ToolError

# Each key with its other names, from X11 and from common use. Case, spaces, _ and - do not count.
_OTHER_NAMES = {
    "Control": "ctrl ctl controlormeta",
    "Meta": "cmd command super win windows",
    "Alt": "option opt",
    "Shift": "",
    "Enter": "return kpenter numpadenter",
    "Escape": "esc",
    "Tab": "",
    "Backspace": "",
    "Delete": "del",
    "Insert": "ins",
    "Home": "",
    "End": "",
    "PageUp": "pgup prior",
    "PageDown": "pgdn pgdown next",
    "CapsLock": "",
    "NumLock": "",
    "ScrollLock": "",
    "Pause": "",
    "PrintScreen": "print prtsc",
    "ContextMenu": "menu apps",
    **{f"Arrow{way}": f"{way} {way}arrow" for way in ("Left", "Right", "Up", "Down")},
    **{f"F{number}": "" for number in range(1, 13)},
    " ": "space spacebar",
    "+": "plus add kpadd",
    "-": "minus hyphen dash subtract kpsubtract",
    "*": "asterisk multiply kpmultiply",
    "/": "slash divide kpdivide",
    ".": "period dot decimal kpdecimal",
    ",": "comma separator",
    "=": "equal equals",
    ";": "semicolon",
    ":": "colon",
    "'": "apostrophe quote",
    "`": "grave backquote backtick",
    "[": "bracketleft",
    "]": "bracketright",
    "\\": "backslash",
    "_": "underscore",
    "?": "question",
    "@": "at",
}
_KEYS = {name.lower(): key for key, others in _OTHER_NAMES.items() for name in [key, *others.split()]}
_WRAPPED = re.compile(
    r"(?:key|digit|kp|numpad)([a-z\d])"
    r"|(?:left|right)?(control|ctrl|shift|alt|meta|super|win|cmd)(?:left|right|l|r)?"
)
_JOINED = re.compile(r"(?<=\S)\s*\+\s*(?=\S)")  # not the + that is itself a key


def _key(text: str) -> str:
    if len(text) == 1:
        return {"\n": "Enter", "\t": "Tab"}.get(text, text)
    name = re.sub(r"[\s_-]", "", text).lower()
    if match := _WRAPPED.fullmatch(name):
        name = match[1] or match[2]
    if len(name) != 1 and name not in _KEYS:
        raise ToolError(f"There is no key {text!r}. Use one character, or a name such as Enter or Control.")
    return _KEYS.get(name, name)


def chord(keys: str | Sequence[str]) -> list[str]:
    """The keys to hold down together, from "Control+A", ["ctrl", "a"] or the like."""
    texts = [keys] if isinstance(keys, str) else keys
    found = [_key(each) for text in texts for each in _JOINED.split(text)]
    if not found:
        raise ToolError("No key was given.")
    if len(found) == 1:
        return found
    # In a shortcut, only Shift makes a capital: "Control+A" means Control and a.
    return [key.lower() if len(key) == 1 else key for key in found]
