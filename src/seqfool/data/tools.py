"""Put tools in OpenAI's form, read tool calls, and join BFCL's answers to its questions."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from seqfool.core.conversation import tool_name
from seqfool.core.errors import InputError
from seqfool.core.example import id_from
from seqfool.core.json_values import SCHEMA_TYPES
from seqfool.data.cells import as_list
from seqfool.data.columns import Fields


def as_tools(cell: Any) -> list[Any]:
    """Return a cell's tools, or nothing if it lists none. Those with a type are kept as given."""
    given = [cell] if isinstance(cell, dict) else cell
    if not (isinstance(given, list) and all(map(_is_a_tool, given))):
        return []
    return [each if _is_whole(each) else _as_tool(each) for each in given]


def _is_a_tool(given: Any) -> bool:
    if not isinstance(given, dict):
        return False
    is_declared = not given.keys().isdisjoint(("description", "parameters", "input_schema"))
    return isinstance(given.get("function"), dict) or (
        (isinstance(given.get("name"), str) and is_declared) or isinstance(given.get("type"), str)
    )


def _is_whole(tool: dict[str, Any]) -> bool:
    return not tool.keys().isdisjoint(("type", "function", "input_schema"))


def _as_tool(function: dict[str, Any]) -> dict[str, Any]:
    declared = {"name": tool_name(function["name"])}
    declared |= {key: function[key] for key in ("description", "strict") if key in function}
    parameters = {"parameters": _schema(function["parameters"])} if "parameters" in function else {}
    return {"type": "function", "function": declared | parameters}


def _schema(given: Any) -> Any:
    """Turn BFCL's dialect into JSON Schema."""
    if not isinstance(given, dict):
        return list(map(_schema, given)) if isinstance(given, list) else given
    schema = {key: value for key, value in given.items() if key != "optional"}
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = SCHEMA_TYPES.get(kind.lower())
        if schema["type"] is None:
            del schema["type"]
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {n: _schema(v) for n, v in properties.items() if v is not None}
    if "items" in schema or schema.get("type") == "array":  # OpenAI refuses an array without.
        schema["items"] = _schema(schema.get("items", {}))
    return schema


def expected_calls(given: Any) -> list[dict[str, Any]]:
    """Return the name and the arguments of each call that an assistant's turn makes."""
    calls = []
    try:
        for call in as_list(given):
            own = call.get("function") or call
            arguments = own.get("arguments") or {}
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
            calls.append({"name": own["name"], "arguments": arguments})
    except (AttributeError, KeyError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read the tool call {str(given)[:60]}. Give it a name, and arguments in JSON."
        ) from error
    return calls


def answers_beside(questions: Path) -> Path | None:
    """Find the answers to a file of BFCL's, where its repository keeps them, or next to it."""
    places = (
        questions.parent / "possible_answer" / questions.name,
        questions.parent / f"{questions.stem}-answers{questions.suffix}",
    )
    return next(filter(Path.is_file, places), None)


def with_answers(rows: Iterable[Any], answers: Iterable[Any], name: str) -> Iterator[Any]:
    """Give each row the columns that it lacks, from the answer that has the same id."""
    by_id = {}
    for answer in answers:
        if not (isinstance(answer, Mapping) and "id" in answer):
            raise InputError(f"{name} has a row without an id. Give each an id and a ground_truth.")
        by_id[id_from(answer["id"])] = answer
    matched = 0
    for given in rows:
        is_flat = isinstance(given, Fields)
        row = dict(zip(given.names, given.values, strict=False)) if is_flat else given
        found = by_id.get(id_from(row.get("id"))) if isinstance(row, Mapping) else None
        matched += found is not None
        yield {**row, **found, **row} if found else given
    if not matched:
        raise InputError(f"No row has an id that is in {name}. Give these rows' --answers-file.")
