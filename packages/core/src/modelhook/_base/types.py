"""Python types as JSON Schemas."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema


class _WithoutFieldTitles(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title that repeats the field's name only costs tokens


def json_schema(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    """The type's schema. A recursive type's root is spelt out, since providers want its `type` there."""
    schema = adapter.json_schema(schema_generator=_WithoutFieldTitles)
    if reference := schema.pop("$ref", None):
        schema.update(schema["$defs"][reference.rpartition("/")[2]])
    return schema
