"""Reads a tool's description, and those of its parameters, from a docstring."""

import inspect
import re
import textwrap

import docstring_parser

# The parser keeps only the text above the first section, so the sections are cut out here instead.
_TITLES = "Args|Arguments|(?:Other[ ])?Parameters|Params|Returns|Yields|Raises|Examples?"
_SECTION = re.compile(
    rf"""^(?:{_TITLES}):[ ]*\n(?:(?:[ ].*)?\n)*      # Google
       | ^(?:{_TITLES})\n-+\n(?:(?!.+\n-+\n).*\n)*   # NumPy
       | ^[:@](?:param(?:eter)?|arg(?:ument)?|key(?:word)?|r?type|returns?|raises)\b.*\n(?:(?:[ ].*)?\n)*
    """,
    re.MULTILINE | re.VERBOSE,
)
# It also misses a list of arguments that has another heading, bullets, dashes or no indent.
_HEADING = "(?:(?:keyword|other|optional|required)[ ])?(?:args|arguments|parameters|params|kwargs)"
_LIST = re.compile(
    rf"""^(?:\#+[ ]{_HEADING}:?|{_HEADING}:)(?:[ ]*\n+|[ ](?=\w+:))
        ( [ ].*\n(?:(?:[ ].*)?\n)*       # indented
        | (?:(?!(?:{_TITLES}):).+\n)+    # or not, as when the docstring opens with the heading
        )""",
    re.MULTILINE | re.VERBOSE | re.IGNORECASE,
)
_ITEM = re.compile(r"^(?:[-*] )?[`*]*(\w+(?:, ?\w+)*)[`*]*(?: ?\(.*?\))?(?: ?:| --? )", re.MULTILINE)


def read(docstring: str) -> tuple[str, dict[str, str]]:
    """All the prose, and what is said of each parameter."""
    said: list[tuple[str, str | None]] = []

    def cut_list(section: re.Match[str]) -> str:
        prose, *items = _ITEM.split(textwrap.dedent(section[1]))
        said.extend(zip(items[::2], map(inspect.cleandoc, items[1::2]), strict=True))
        return prose if items else section[0]

    text = _LIST.sub(cut_list, docstring + "\n")
    parsed = docstring_parser.parse("\n" + text)  # it would dedent what follows a heading on the first line
    said += [(each.arg_name, each.description) for each in parsed.params]
    notes = {name.strip(): note.strip() for names, note in said for name in names.split(",") if note}
    return (_SECTION.sub("", text) if parsed.meta else text).strip(), notes
