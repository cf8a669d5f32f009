"""The JSON schema of matrix.toml."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from opmatrix.plan.config import Config


class _ForToml(GenerateJsonSchema):
    """TOML has no null: an optional key is simply left out."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    schema = Config.model_json_schema(schema_generator=_ForToml)
    for section in (schema, *schema["$defs"].values()):
        for key, entry in list(section["properties"].items()):
            if entry.get("default", "") is None:
                del entry["default"]
            section["properties"].setdefault(key.replace("_", "-"), entry)
    return json.dumps({"$schema": _ForToml.schema_dialect, **schema}, indent=2, sort_keys=True) + "\n"
