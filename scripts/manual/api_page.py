"""Write the reference of the Python API. Run this file to print it."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pkgutil import resolve_name
from typing import Any, get_args

from docstrings import as_markdown, attribute_docstrings, definitions, linked
from options_page import all_entries, targets

import seqfool
from seqfool.cli import COMMANDS
from seqfool.options.declaring import declared_in

TOPICS = {
    "Jobs": [name for name in COMMANDS if name in seqfool.__all__]
    + ["compare", "measure_detection"],
    "Models and defences": "load from_function from_torch defend defences.serving:DefendedModel "
    "cleaner".split(),
    "Rows and runs": "read core.example:Example load_run Run Prediction Result Edit".split(),
    "Tests and checks": [
        *(f"testing.{name}" for name in seqfool.testing.__all__),
        "same_meaning",
    ],
    "Records": """
        metrics.summary:Summary commands.audit.record:Audit commands.audit.record:Finding
        commands.audit.advice.record:Advice commands.audit.advice.record:Trial
        commands.evaluate.gate:Outcome commands.certify.report:Certificate
        commands.report.comparison:Comparison commands.transfer.report:TransferCell
        commands.quality:Quality commands.quality:Measures commands.harden.record:Hardening
        commands.detect.job:Detection commands.detect.roc:DetectionMetrics
        search.continuous:StepSizes
    """.split(),
    "Extending": """
        Model core.inputs:Input Task EditKind Slot RewriteKind Rewrite Method Try
        search.protocol:Search Language
    """.split(),
    "Errors": ["SeqfoolError", "InputError", "FlaggedError"],
}
"""A name with a module is not imported by users, who are only handed such objects. A public name
that is missing here goes with the jobs."""

MEMBERS = {
    "DefendedModel": "predict __call__",
    "Run": "summary description folder",
    "Finding": "up_to tested proved judged edits example broken flagged searches queries groups "
    "apart is_absent is_too_noisy",
    "Model": "task takes_pairs predict fingerprint",
    "Input": "segments",
    "Task": "show is_correct default_goal",
    "EditKind": "needs_review needs_english slots",
    "Slot": "edits",
    "RewriteKind": "rewrites",
    "Method": "run",
    "Language": "from_words words",
}
"""These members are public, beside those that a class's docstring lists. The rest may change."""


@cache
def documented() -> dict[str, dict[str, Any]]:
    """Return each topic's objects, by their anchors."""
    listed = {name for names in TOPICS.values() for name in names}
    unlisted = [name for name in seqfool.__all__ if name not in (*listed, "testing")]
    topics = TOPICS | {"Jobs": TOPICS["Jobs"] + unlisted}
    return {
        topic: {
            name.partition(":")[2] or f"seqfool.{name}": resolve_name(
                f"seqfool.{name}" if ":" in name else f"seqfool:{name}"
            )
            for name in names
        }
        for topic, names in topics.items()
    }


def api_targets(page: str = "") -> dict[str, str]:
    return {name: f"{page}#{name}" for objects in documented().values() for name in objects}


def _signature(name: str, function: Callable[..., Any]) -> str:
    """Write a signature as a caller does, with the type that it returns and no others."""
    signature = inspect.signature(inspect.unwrap(function))
    parameters = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    call = str(inspect.Signature(parameters))
    if len(name + call) > 70:
        call = "(\n    " + call[1:-1].replace(", ", ",\n    ") + ",\n)"
    returned = signature.return_annotation
    written = returned if isinstance(returned, str) else inspect.formatannotation(returned)
    arrow = "" if returned is signature.empty else " -> " + re.sub(r"\b(\w+\.)+", "", written)
    return f"```python\n{name}{call}{arrow}\n```\n"


def _options(name: str, function: Callable[..., Any]) -> str:
    """Point to the options of the function's command, and describe those that no command has."""
    rest = inspect.signature(inspect.unwrap(function)).parameters.get("options")
    if rest is None or not hasattr(function, "__wrapped__"):
        return ""
    entries = {(each.name, each.option.type): each for each in all_entries()}
    own, links = {}, []
    for keyword, option in declared_in(get_args(rest.annotation)[0]).items():
        if entry := entries.get((keyword, option.type)):
            links.append(f"[{keyword}](options.md#{entry.anchor})")
        else:
            own[keyword] = option.help
    return definitions({**own, "**options": f"{', '.join(sorted(links))}."})


def _function(name: str, function: Callable[..., Any]) -> str:
    before, heading, after = inspect.getdoc(inspect.unwrap(function)).partition("\n\nReturns:")
    prose = [as_markdown(before), _options(name, function), as_markdown(heading + after)]
    return "\n".join([_signature(name, function), *prose])


def _class(name: str, cls: type) -> Iterator[str]:
    yield as_markdown(inspect.getdoc(cls))
    attributes = attribute_docstrings(sys.modules[cls.__module__])
    for member in MEMBERS.get(cls.__name__, "").split():
        if text := attributes.get((cls.__name__, member)):
            yield definitions({member: text})
        elif inspect.isroutine(value := getattr(cls, member)) and callable(value):
            yield f"#### `{member}` {{#{name}.{member}}}\n\n{_function(member, value)}"
        else:
            yield definitions({member: inspect.getdoc(value)})


def api_page() -> str:
    parts = []
    for topic, objects in documented().items():
        parts.append(f"## {topic}\n")
        for name, value in objects.items():
            body = _class(name, value) if inspect.isclass(value) else [_function(name, value)]
            text = "\n".join([f"### {name.removeprefix('seqfool.')} {{#{name}}}\n", *body])
            links = targets("options.md", name.removeprefix("seqfool.")) | api_targets()
            parts.append(linked(text, links))
    return "\n".join(parts)


if __name__ == "__main__":
    print(api_page())
