"""Makes a row into its prompt."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from modelhook import ConfigError, InputError, Media, Message, ModelhookError, dump_json, load_attachments

from .._call.attachments import attachments, file_or_url, is_url, names_loader
from .._call.optional import PromptFile, with_files, with_parts
from .table import Row, Shown, folded

_FIELD = re.compile(r"\{\{|\}\}|\{([^{}|]+)(?:\|([^{}]*))?\}")


def cell(row: Row, name: str) -> str:
    value = row[name] if name in row else {folded(key): each for key, each in row.items()}.get(folded(name))
    return "" if value is None else value if isinstance(value, str) else dump_json(value)


def _digests(parts: Iterable[object]) -> list[str]:
    files = (each.data for each in parts if isinstance(each, Media))
    return [hashlib.sha256(data).hexdigest()[:12] for data in files if data]


def _is_gone(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, OSError) or _is_gone(error.__context__))


class Template:
    """Text with `{column}` or `{column|default}` in it, and `{{` and `}}` for braces."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.columns = [folded(name) for name, _ in _FIELD.findall(text) if name]

    def fill(self, row: Row) -> str:
        def filled(field: re.Match[str]) -> str:
            name, default = field.groups()
            if name is None:
                return field[0][0]
            if (text := cell(row, name)).strip():
                return text
            if default is None:
                raise InputError(f"The cell {name!r} is empty. To allow that, write {{{name}|}}.")
            return str(default)

        return _FIELD.sub(filled, self.text)


class RowPrompt:
    def __init__(
        self,
        template: str | None,
        attach: Sequence[str],
        folder: str | None,
        file: PromptFile | None,
        values: Mapping[str, str],
        files: str | None = None,
    ) -> None:
        """The files of a `folder` are attached unnamed. A prompt `file` takes columns as values."""
        if file and template:
            raise ConfigError("--prompt and --template each give the prompt. Leave one out.")
        if files and not file:
            raise ConfigError("--files is for the media of a prompt file. Name one with --prompt.")
        self._file, self._values, self._files = file, with_files(file, values), files or folder
        self._folder = folder
        self._attachments = [
            each if each.columns else attachments(each.text) for each in map(Template, attach)
        ]
        in_attachments = [
            name for each in self._attachments if isinstance(each, Template) for name in each.columns
        ]
        self.reads_files = bool(folder or in_attachments)
        self._template = Template(template or "{prompt}")
        self._needs_text = bool(template) or not (self.reads_files or file)
        self.reads_files |= bool(files)
        self.deciding = [file.source, values, files, *attach] if file else list(attach)
        for source, shared in zip(attach, self._attachments, strict=True):
            if not isinstance(shared, Template) and (os.path.exists(source) or not names_loader(source)):
                self.deciding += _digests(shared)
        self.deciding += _digests(self._values.values())
        self.text = self._template.text
        self.columns = (self._template.columns if self._needs_text else []) + in_attachments
        self.optional = [] if self._needs_text else ["prompt"]
        if file:
            self.optional = [folded(name) for name in file.variables if name not in values]
            self.columns += [folded(name) for name in file.required if name not in values]
        if not (self.columns or folder or (file and set(file.variables) - values.keys())):
            raise ConfigError("The template names no column, so every row would ask the same. Add {column}.")

    def make(self, row: Row) -> list[Message]:
        if self._file is None:
            text = self._template.fill(row) if self._needs_text else cell(row, "prompt")
            return [Message.user(self._media(row, self._attachments), [text] if text else [])]
        return with_parts(self._rendered(self._file, row), self._media(row, self._attachments))

    def files(self, row: Row) -> list[str]:
        """A digest of each file that is the row's own, or none if one is gone.

        What a loader gives may differ each time, so it counts as its reference, as a URL does.
        """
        own = [
            each for each in self._attachments if isinstance(each, Template) and not names_loader(each.text)
        ]
        try:
            turns = self._rendered(self._file, row) if self._file else []
            named = [media for turn in turns for media in turn.media if media not in self._values.values()]
            return _digests([*named, *self._media(row, own)])
        except ModelhookError as error:
            return [] if _is_gone(error) else ["unusable"]

    def _rendered(self, file: PromptFile, row: Row) -> list[Message]:
        given = {folded(key): value for key, value in row.items() if cell(row, key).strip()}
        values = {name: given[folded(name)] for name in file.variables if folded(name) in given}
        for name, value in values.items():
            if isinstance(value, Shown) and name in file.numeric:
                values[name] = value.unformatted()
        for name in set(file.required) - values.keys() - self._values.keys():
            raise InputError(f"The cell {name!r} is empty.")
        return file.messages({**values, **self._values}, files=self._files)

    def _media(self, row: Row, sources: Sequence[Template | list[Media]]) -> list[Media]:
        parts: list[Media] = []
        for each in sources:
            parts += _attached(each, row) if isinstance(each, Template) else each
        if self._folder and not (self._file and "file" in self._file.media):
            parts.append(file_or_url(str(Path(self._folder, Template("{file}").fill(row)).absolute())))
        return parts


def _attached(template: Template, row: Row) -> list[Media]:
    """A cell names a file or URL. It cannot choose a loader, or leave a folder that the flag names."""
    fixed, source = template.text.partition("{")[0], template.fill(row).strip()
    if source == _FIELD.sub("", template.text):
        return []
    if names_loader(fixed):
        return load_attachments(source)
    folder = "" if is_url(fixed) else os.path.dirname(fixed)
    if folder and not Path(os.path.abspath(source)).is_relative_to(os.path.abspath(folder)):
        raise InputError(f"{source} is outside {folder}.")
    return [file_or_url(source)]
