"""Show a model's answer to a row, with its tool calls and what a corrector did to the text."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate
from random import Random
from typing import Any

from seqfool.core.capabilities import Window
from seqfool.core.inputs import MAIN_FIELD, Edit, Input
from seqfool.core.model import Model, input_of
from seqfool.core.result import result_of, stored_value
from seqfool.defences.cleaned import Cleaned
from seqfool.defences.wrapper import stages_of
from seqfool.reporting.examples import TEMPLATES, view_of
from seqfool.reporting.marks import Piece, flag_text, pieces, shortened
from seqfool.reporting.wording import answer_text
from seqfool.web.served import RowRequest, ServedModel
from seqfool.web.work import Work

ANSWERS_SHOWN = 5


def render(macro: str, **values: object) -> str:
    """Return a piece of the page. The template escapes all text."""
    return str(getattr(TEMPLATES.get_template("live.html").module, macro)(**values))


def answer(served: ServedModel, _work: Work, asked: RowRequest) -> dict[str, Any]:
    model, example = served.model(asked.settings), served.example(asked.row)
    strings = input_of(model, example, served.options(asked.settings)["prefix"])
    reply = model.reply(strings, in_full=True)
    value, blank = stored_value(reply.value), result_of(example, "", "skipped")
    view = view_of(replace(blank, output=reply.output, top=reply.top, value=value))
    top, calls = [] if view else (reply.top or [])[:ANSWERS_SHOWN], list(_calls(value))
    cleaners = [stage for stage in stages_of(model)[0] if isinstance(stage, Cleaned)]
    shown_as_marks = tuple(f"After {stage.label}: " for stage in cleaners)
    html = render(
        "answer",
        output=answer_text(reply.output, None, value),
        top=[(shortened(each["answer"]), each["probability"]) for each in top],
        shown=[side._replace(title="") for side in view.sides] if view else [],
        calls=calls,
        flag=flag_text(reply.suspect) if reply.suspect else None,
        corrections=_corrections(model, cleaners, strings, reply.output),
        notes=[n for n in Window.of(model).warnings(strings) if not n.startswith(shown_as_marks)],
    )
    return {
        "output": shortened(reply.output),
        "reply": None if calls else reply.output,
        "html": html,
        "parts": list(strings.closed),
    }


def _calls(value: Any) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield each tool that an answer calls, with the names and values of its arguments."""
    for each in value if isinstance(value, list) else ():
        if isinstance(each, dict) and each.keys() == {"name", "arguments"}:
            given = each["arguments"]
            named = given.items() if isinstance(given, dict) else [("arguments", given)]
            written = [(str(n), json.dumps(v, ensure_ascii=False)) for n, v in named]
            yield str(each["name"]), [(shortened(n), shortened(v)) for n, v in written]


def _corrections(
    model: Model, cleaners: list[Cleaned], strings: Input, output: str
) -> tuple[str, list[list[Piece]]] | None:
    """Say what a defence, or else a model that is a corrector, changes in the row's texts."""
    if cleaners:
        cleaned = strings
        for stage in cleaners:
            (cleaned,) = stage.passed_on([cleaned], Random(0))
        who, pairs = "The defence", list(zip(strings.values, cleaned.values, strict=True))
    elif model.task.copies_its_input:
        who, pairs = "The model", [(strings.text, output)]
    else:
        return None
    return who, [_changed_words(old, new) for old, new in pairs if old != new]


def _changed_words(before: str, after: str) -> list[Piece]:
    old, new = (re.findall(r"\w+|\W", text) for text in (before, after))
    starts = [0, *accumulate(map(len, old))]
    edits = [
        Edit(MAIN_FIELD, starts[first], starts[last], "".join(new[start:end]))
        for kind, first, last, start, end in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    ]
    return pieces(before, edits, MAIN_FIELD)
