"""The JSON Schema of game files, for editors. The readers check more than it can say."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from feint.solver.concealment.game.schema import ConcealmentFile
from feint.solver.core.fields import GameFile
from feint.solver.observer.swarm.schema import SwarmFile
from feint.solver.observer.tabular import ObserverFile

_FILES: dict[str, type[GameFile]] = {
    "swarm": SwarmFile,
    "observer": ObserverFile,
    "concealment": ConcealmentFile,
}
_LIMITS = {"ge": "minimum", "le": "maximum"}


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> dict[str, Any]:
        """A key with no value counts as absent, so every optional key may be null."""
        found = self.get_union_of_schemas([self.generate_inner(schema["schema"]), {"type": "null"}])
        return found if schema["default"] is None else found | {"default": schema["default"]}

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        """Pydantic leaves a limit under its own name where it follows a validator."""
        return {_LIMITS.get(key, key): x for key, x in super().generate_inner(schema).items()}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """The JSON Schema (draft 7) of all kinds of game file."""
    references, shared = models_json_schema(
        [(file, "validation") for file in _FILES.values()],
        ref_template="#/definitions/{model}",
        union_format="primitive_type_array",
        schema_generator=_Generator,
    )
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A feint game",
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(_FILES), "description": "The family of the game."}},
        "allOf": [
            {
                "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
                "then": references[file, "validation"],
            }
            for kind, file in _FILES.items()
        ],
        "definitions": shared["$defs"],
    }
