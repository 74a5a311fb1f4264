"""Check a reply against the JSON Schema that its request gives, for its format or for a tool."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import regex

from seqfool.core.conversation import tool_name
from seqfool.core.errors import JobError
from seqfool.core.inputs import Input
from seqfool.core.json_values import SCHEMA_TYPES, as_json, leaves
from seqfool.tasks.tool_calls import ToolCall

_FIELDS_OF_A_SCHEMA = ("guided_json", "json_schema", "format")
"""vLLM, llama.cpp and Ollama each take a schema in one of these, besides `response_format`."""

Schema = dict[str, Any]


def tools_of(strings: Input) -> dict[str, Schema]:
    """Return the schema of the parameters of each tool that is offered, by `tool_name`."""
    given = strings.setting("tools") or strings.setting("functions")
    tools = [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
    return {
        tool_name(tool["name"]): tool.get("parameters") or tool.get("input_schema") or {}
        for tool in (each.get("function", each) for each in tools)
        if isinstance(tool, dict) and isinstance(tool.get("name"), str)
    }


def format_of(strings: Input) -> Schema | None:
    """Return the reply's schema, which is empty if any JSON will do, or None if text will."""
    asked = strings.setting("response_format")
    if isinstance(asked, dict) and asked.get("type") in ("json_schema", "json_object"):
        holder = asked.get("json_schema", asked)
        schema = holder.get("schema") if isinstance(holder, dict) else None
        return schema if isinstance(schema, dict) else {}
    for schema in map(strings.setting, _FIELDS_OF_A_SCHEMA):
        if schema == "json" or (isinstance(schema, dict) and "properties" in schema):
            return {} if schema == "json" else schema
    return None


def enumerated(schema: Schema | None) -> list[Any]:
    """List the values that the schema names as choices, anywhere within it."""
    return [each for path, each in leaves(schema) if {"enum", "const"}.intersection(path[-2:])]


def with_defaults(call: ToolCall, tools: dict[str, Schema]) -> ToolCall:
    """Name the tool as it is offered, and add the default of each argument that is left out."""
    call = call._replace(name=tool_name(call.name))
    properties = tools.get(call.name, {}).get("properties")
    if not (isinstance(properties, dict) and isinstance(call.arguments, dict)):
        return call
    defaults = {
        name: each["default"]
        for name, each in properties.items()
        if isinstance(each, dict) and "default" in each
    }
    return call._replace(arguments=as_json(defaults | call.arguments))


def violation(value: Any, schema: Schema) -> str | None:
    """Say which rule of the schema the value breaks, if any."""
    if not schema:
        return None
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        error = best_match(_validator(json.dumps(schema)).iter_errors(value))
    except (re.error, regex.error) as problem:
        said = f"A pattern in the request's schema cannot be read: {problem}. Correct it."
        raise JobError(said) from None
    except (Unresolvable, RecursionError) as problem:
        raise JobError(
            f"A $ref in the request's schema cannot be followed ({str(problem)[:80]}). seqfool "
            "fetches nothing, so put what it refers to in $defs."
        ) from None
    return None if error is None else f"{error.json_path} breaks the rule {error.validator!r}"


@lru_cache(maxsize=256)
def _validator(written: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = _in_standard_terms(json.loads(written))
    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except SchemaError as error:
        raise JobError(
            f"A schema in the request is no JSON Schema: at {error.json_path}, "
            f"{error.message[:120]}. Correct it."
        ) from None
    kind = validators.extend(kind, {"pattern": _mismatches})  # type: ignore[no-untyped-call]
    return kind(schema, registry=Registry())  # An empty registry fetches no $ref.


def _mismatches(_validator: Any, pattern: str, value: Any, _schema: Schema) -> Iterator[Exception]:
    """A schema's patterns are JavaScript's, with classes such as `\\p{L}` that `re` lacks."""
    from jsonschema import ValidationError

    if isinstance(value, str) and not regex.search(pattern, value):
        yield ValidationError(f"It does not match {pattern}.")


def _in_standard_terms(schema: Any) -> Any:
    """Read the types of BFCL and Gemini, and OpenAPI's `nullable`. An unknown type allows all."""
    if isinstance(schema, list):
        return list(map(_in_standard_terms, schema))
    if not isinstance(schema, dict):
        return schema
    own = {
        key: each if key in ("enum", "const") else _in_standard_terms(each)
        for key, each in schema.items()
        if not (key == "required" and isinstance(each, bool))
    }
    if isinstance(own.get("type"), str) and (kind := SCHEMA_TYPES.get(own.pop("type").lower())):
        own["type"] = list({kind, "null"}) if own.get("nullable") is True else kind
    return own
