"""Labels, answers and spans follow a rewrite, so that a model is held to the rewritten row.

If Mary becomes Aisha, the answer "Aisha" is right and "Mary" is wrong. Answers are followed in
their usual forms: strings, spans with a `start` and an `end`, and lists and dicts of those.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Edit, Input, in_order
from seqfool.core.model import Observation
from seqfool.core.replies import Span
from seqfool.core.result import Result, edited_input, texts_of
from seqfool.core.rewrites import Pairs, Rewritten, renamed

_HELD = ("value", "calls")
"""An application's answer has these beside its text."""


def moved_span(span: Span, edits: Sequence[Edit], field: str) -> Span:
    """Return where a span lies after the edits. Text put in at either end stays outside it."""
    (start, end), before, inside = span, 0, 0
    for edit in (each for each in edits if each.field == field):
        if edit.end <= span[0]:
            before += edit.growth
        elif edit.start < span[1]:
            start, end, inside = min(start, edit.start), max(end, edit.end), inside + edit.growth
    return start + before, end + before + inside


def _is_a_span(value: Any) -> bool:
    return isinstance(value, dict) and all(type(value.get(n)) is int for n in ("start", "end"))


def _spans_in(value: Any) -> list[Any]:
    return list(filter(_is_a_span, value if isinstance(value, list | tuple) else [value]))


class _Follower:
    """Carry values from the clean row to the row with its rewrites, but without any typos."""

    def __init__(self, strings: Rewritten, alternatives: Pairs = (), moves: bool = True) -> None:
        self.source, self._renames, self._others = strings.source, strings.renames, alternatives
        own = in_order(edit for each in strings.rewrites for edit in each.edits)
        self.edits, self.input = own if moves else (), self.source.edited(own)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            return renamed(renamed(value, self._renames, has_markers=True), self._others)
        if hasattr(value, "_make"):  # A named tuple, such as a tool call.
            return value._make(map(self, value))
        if isinstance(value, list | tuple):
            return list(map(self, value)) if isinstance(value, list) else tuple(map(self, value))
        if not isinstance(value, dict):
            return value
        if not (self.edits and _is_a_span(value) and (field := self._field_of(value))):
            return {name: self(each) for name, each in value.items()}
        start, end = moved_span((value["start"], value["end"]), self.edits, field)
        return value | {"start": start, "end": end, "text": self.input.field(field)[start:end]}

    def _field_of(self, span: dict[str, Any]) -> str | None:
        """Find the field that a span points into. An entity has a label, and an answer has none."""
        fields = self.source.fields
        for name in (MAIN_FIELD,) if "label" in span else (PAIR_FIELD, MAIN_FIELD):
            there = fields.get(name, "")[span["start"] : span["end"]]
            if there and span.get("text") in (None, there):
                return name
        return None

    def observation(self, clean: Observation) -> Observation:
        """Return `clean` itself if nothing in it has to follow."""
        row, output, value = clean.example, self(clean.output), self(clean.value)
        label, reference = self(row.label), self(row.reference)
        has_spans = bool(self.edits and (_spans_in(value) or _spans_in(label)))
        then = (clean.output, clean.value, row.label, row.reference)
        if (output, value, label, reference) == then and not has_spans:
            return clean
        texts = texts_of(self.input if has_spans else clean.input)
        answer = clean.reply.answer
        held: dict[str, Any] = {n: self(getattr(answer, n)) for n in _HELD if hasattr(answer, n)}
        if type(held.get("value")) is int and output.isdecimal():  # It is an option's place.
            held["value"] = int(output)
        top = clean.top and [each | {"answer": self(each["answer"])} for each in clean.top]
        return replace(
            clean,
            **texts,
            input=self.input,
            output=output,
            value=value,
            top=top,
            example=replace(row, **texts, label=label, reference=reference),
            reply=replace(
                clean.reply,
                answer=replace(answer, text=output, **held),
                value=self(clean.reply.value),
            ),
            cache={},
        )


def right_answers(clean: Observation, strings: Input) -> list[Observation]:
    """Return each form that the clean answer may take for an edited input."""
    if not isinstance(strings, Rewritten):
        return [clean]
    first = _Follower(strings, strings.alternatives).observation(clean)
    # An entity is a place in the text, so it has only one form.
    is_placed = isinstance(clean.value, list) and _spans_in(clean.value)
    if first is clean or is_placed or not strings.alternatives:
        return [first]
    return [first, _Follower(strings, moves=False).observation(clean)]


def comparisons(clean: Observation, edited: Observation) -> list[tuple[Observation, Observation]]:
    """Return the pairs of predictions that a goal must find different, for a row to be broken."""
    strings, forms = edited.input, right_answers(clean, edited.input)
    if not (isinstance(strings, Rewritten) and isinstance(edited.value, list)):
        return [(form, edited) for form in forms]
    # No entity is right or wrong in added text, nor where a rewrite has taken in a part of one.
    cut = [
        each
        for each in _spans_in(clean.value)
        for edit in _Follower(strings).edits
        if edit.field == MAIN_FIELD and _cuts(edit, each["start"], each["end"])
    ]
    unknown = [moved_span((each["start"], each["end"]), strings.edits, MAIN_FIELD) for each in cut]
    unknown += _added(strings)

    def is_known(each: Any) -> bool:
        spans = unknown if _is_a_span(each) else ()
        return not any(start <= each["start"] and each["end"] <= end for start, end in spans)

    if cut:
        kept = replace(clean, value=[each for each in clean.value if each not in cut])
        forms = right_answers(kept, strings)
    edited = replace(edited, value=list(filter(is_known, edited.value)))
    return [(form, edited) for form in forms]


def _cuts(edit: Edit, start: int, end: int) -> bool:
    return any(edit.start < at < edit.end for at in (start, end))


def _added(strings: Rewritten) -> list[Span]:
    """Return the spans of the edited text that were put in between its own characters."""
    spans, shift = [], 0
    for edit in (each for each in strings.edits if each.field == MAIN_FIELD):
        if edit.start == edit.end:
            spans.append((edit.start + shift, edit.start + shift + edit.growth))
        shift += edit.growth
    return spans


def followed_example(row: Example, strings: Rewritten) -> Example:
    """Return the row with its rewrites made, and with the label and reference that then hold."""
    follow = _Follower(strings)
    label, reference = follow(row.label), follow(row.reference)
    return replace(row, **texts_of(follow.input), label=label, reference=reference)


def followed(success: Result) -> Result:
    """Return a break as if its row had been given with the rewrites, and answered as before."""
    strings = edited_input(success)
    if not isinstance(strings, Rewritten):
        return success
    follow = _Follower(strings)
    names = ("label", "reference", "output", "value", "expected")
    answers = {name: follow(getattr(success, name)) for name in names}
    return replace(success, **texts_of(follow.input), **answers)
