"""Tool schemas that every host converts, without the parts that cost a model tokens and tell it nothing.

google-genai cannot convert `"additionalProperties": false`, and Gemini refuses a list under `type`. The server
checks each call itself, so it still refuses an unknown argument.
"""

from typing import Any

from pydantic import BaseModel


def input_schema(arguments: type[BaseModel]) -> dict[str, Any]:
    schema = arguments.model_json_schema()
    lean = {name: _lean(described) for name, described in schema["properties"].items()}
    required = {"required": schema["required"]} if "required" in schema else {}
    return {"type": "object", "properties": lean, **required}


def _lean(schema: dict[str, Any]) -> dict[str, Any]:
    lean = {
        key: value for key, value in schema.items() if key not in ("title", "anyOf", "additionalProperties")
    }
    if not lean.get("default"):
        lean.pop("default", None)
    if "items" in lean:
        lean["items"] = _lean(lean["items"])
    # An argument that may be null can as well be left out.
    options = [_lean(option) for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if {"type": "number"} in options:
        options = [option for option in options if option != {"type": "integer"}]
    if not options:
        return lean
    if len(options) == 1:
        return options[0] | lean
    return {"anyOf": options, **lean}
