"""Reads a tool's description, and those of its parameters, from a docstring."""

import re

import docstring_parser

# The parser keeps only the text above the first section, so the sections are cut out here instead.
_TITLES = "Args|Arguments|Parameters|Params|Returns|Yields|Raises|Examples?"
_SECTION = re.compile(
    rf"""^(?:{_TITLES}):[ ]*\n(?:(?:[ ].*)?\n)*                     # Google
       | ^(?:{_TITLES})\n-+\n(?:(?!.+\n-+\n).*\n)*                  # NumPy
       | ^[:@](?:param|arg|type|returns?|rtype|raises)\b.*\n(?:(?:[ ].*)?\n)*  # Sphinx
    """,
    re.MULTILINE | re.VERBOSE,
)


def read(docstring: str) -> tuple[str, dict[str, str]]:
    """All the prose, and what is said of each parameter."""
    parsed = docstring_parser.parse(docstring)
    notes = {
        name.strip(): each.description
        for each in parsed.params
        for name in each.arg_name.split(",")
        if each.description
    }
    return (_SECTION.sub("", docstring + "\n") if parsed.meta else docstring).strip(), notes
