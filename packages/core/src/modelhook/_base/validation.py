"""Validation against Python types and JSON Schemas, with errors that a person or a model can act on."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic_core import ValidationError

from .errors import ConfigError

_MOST_PROBLEMS = 5


def describe(error: ValidationError) -> str:
    """The problems on one line, without the values, which may be private."""
    problems = error.errors(include_url=False, include_input=False)[:_MOST_PROBLEMS]
    return "; ".join(_located(problem["loc"], problem["msg"]) for problem in problems)


def _located(path: Any, message: str) -> str:
    return f"{'.'.join(map(str, path))}: {message}" if path else message


def schema_checker(schema: Mapping[str, Any], owner: str) -> Callable[[Any], str]:
    """A function that says how data departs from the schema, if it does."""
    try:
        text = json.dumps(dict(schema))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"The JSON Schema of {owner} is not JSON data: {error}") from None
    return _checker(text, owner)


@lru_cache(maxsize=1024)
def _checker(text: str, owner: str) -> Callable[[Any], str]:
    import jsonschema
    import referencing.exceptions

    schema = json.loads(text)
    draft = {"$schema": str(schema.get("$schema"))}
    cls = jsonschema.validators.validator_for(draft, default=jsonschema.Draft202012Validator)
    try:
        cls.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ConfigError(
            f"The JSON Schema of {owner} is wrong: {_located(error.path, error.message)}"
        ) from None
    except RecursionError:
        raise ConfigError(f"The JSON Schema of {owner} is nested too deeply.") from None
    if schema and not schema.keys() & {*cls.VALIDATORS, "$schema", "title"}:  # anything would pass it
        raise ConfigError(
            f'The JSON Schema of {owner} has no keyword. Write {{"type": "object", "properties": {{...}}}}.'
        )
    # An empty registry fetches no remote $ref.
    validator = cls(schema, registry=referencing.Registry(), format_checker=cls.FORMAT_CHECKER)

    def check(data: Any) -> str:
        try:
            problems = list(islice(validator.iter_errors(data), _MOST_PROBLEMS))
        except referencing.exceptions.Unresolvable as error:
            raise ConfigError(f"The JSON Schema of {owner} refers to {error.ref}, which it lacks.") from None
        except (RecursionError, OverflowError):
            return "the data is nested too deeply, or holds too large a number"
        return "; ".join(_located(each.path, each.message[-300:]) for each in problems)

    return check
