"""Turn the breaks of a run into test cases: an edited input, its right answer, and a note."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from seqfool.commands.audit.built_in import ANY_EDIT, TYPOS, shown_lines
from seqfool.commands.audit.page import is_audit
from seqfool.commands.audit.record import AuditedRow, with_break
from seqfool.commands.audit.rows import rows_of
from seqfool.commands.certify.job import CERTIFICATES, CERTIFICATES_FILE, SEARCH_FOLDER
from seqfool.core.conversation import ORDER
from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES
from seqfool.core.following import followed
from seqfool.core.inputs import Edit, apply_edits, is_of_the_prompt
from seqfool.core.language import Language
from seqfool.core.result import (
    FOR_REVIEW,
    Result,
    edited_columns,
    edited_input,
    original_input,
    texts_of,
)
from seqfool.core.utils import counted
from seqfool.core.words import find_words, is_plain_typo, is_unspaced
from seqfool.edits.variations import VARIATIONS
from seqfool.reporting.marks import clipped
from seqfool.reporting.wording import EDITS_IN_BRIEF, changed_words, noise_text, touches
from seqfool.runs.loading import language_of
from seqfool.runs.run import RUN_FILE, Run, load_run, task_of
from seqfool.runs.store import Store

NOTE = "note"
SAME_WORDS = ("case", "punctuation", "quotes", "accents", "forms", "contractions")
"""These variations leave every word the word that it was."""
LETTERS_AN_EDIT = 3
"""A word can still be read with one edit for this many of its letters."""
_NUMBER_OR_SIGN = re.compile(r"[-+\u2212]?\d+(?:[.,:/]\d+)*|[#$%&<=>@\u00a3\u00a5\u20ac]")

MAY_CHANGE_MEANING = "whose edits may change the meaning. --any-edit writes them too"
STILL_RIGHT = "that no right answer tells from the clean text"
OF_THE_TEMPLATE = "of the template or the request, which is no part of a row"
OVER_THE_LIMIT = "to keep the file short. Raise --limit for more"


class Case(NamedTuple):
    row: int
    line: str
    cells: dict[str, Any]


class Cases:
    """Choose the cases of a run. `left_out` counts the other breaks by the reason."""

    def __init__(self, run: Run, wrong_rows: Iterable[int] = (), any_edit: bool = False) -> None:
        self.run, self.left_out = run, Counter[str]()
        self._wrong_rows, self._any_edit, self._task = set(wrong_rows), any_edit, task_of(run)

    @classmethod
    def in_folder(cls, folder: Path, any_edit: bool) -> "Cases":
        """Open an attack, an audit, or the search that exact certificates rest on."""
        has_certificates = (folder / CERTIFICATES_FILE).exists()
        has_a_search = (folder / SEARCH_FOLDER / RUN_FILE).exists()
        if (folder / RUN_FILE).exists() or not (has_certificates or has_a_search):
            return cls(load_run(folder), any_edit=any_edit)
        if not has_certificates:
            raise InputError(f"{folder} has no certificates yet. Repeat its command to finish.")
        if not has_a_search:
            raise InputError(
                f"{folder} holds certificates by deletion, which finds no breaks. Export an "
                "attack, an audit, or exact certificates."
            )
        run = load_run(folder / SEARCH_FOLDER)
        rows = run.description["input"]["rows"]
        # The search had no labels, so only a certificate shows that its clean answer was right.
        certificates = Store(CERTIFICATES, rows, folder / CERTIFICATES_FILE)
        usable = {each["id"] for each in certificates if each["correct"] is not False}
        return cls(run, set(range(rows)) - usable, any_edit)

    @cached_property
    def _language(self) -> Language:
        return language_of(self.run.description)

    def chosen(self, limit: int) -> list[Case]:
        """Give every row a case before any gets a second, and let the lines take turns."""
        waiting = [cases for cases in map(self._of_row, self._breaks()) if cases]
        chosen: list[Case] = []
        lines: Counter[str] = Counter()
        while any(waiting):
            for cases in filter(None, waiting):
                chosen.append(min(cases, key=lambda case: lines[case.line]))
                cases.remove(chosen[-1])
                lines[chosen[-1].line] += 1
        # A file is often sorted by label, so its first rows are no fair sample.
        rows = len(waiting)
        if limit < rows:
            chosen[:limit] = [chosen[number * rows // limit] for number in range(limit)]
        self.left_out[OVER_THE_LIMIT] += len(chosen[limit:])
        return sorted(chosen[:limit], key=lambda case: case.row)

    def _breaks(self) -> Iterator[list[tuple[str, Result]]]:
        if is_audit(self.run.description):
            return map(_breaks_of, rows_of(self.run))
        return ([(each.method, each)] for each in self.run if each.status == "success")

    def _of_row(self, breaks: Iterable[tuple[str, Result]]) -> list[Case]:
        cases, seen = [], set()
        for line, success in breaks:
            is_wrong = success.correct is False or success.id in self._wrong_rows
            if is_wrong or (edited := edited_input(success)) in seen:
                continue
            seen.add(edited)
            if any(map(is_of_the_prompt, success.adversarial_columns)):
                self.left_out[OF_THE_TEMPLATE] += 1
            elif not (self._any_edit or self._keeps_meaning(line, success)):
                self.left_out[MAY_CHANGE_MEANING] += 1
            elif (answer := self._right_answer(success)) is None:
                self.left_out[STILL_RIGHT] += 1
            else:
                cases.append(Case(success.id, line, _cells(line, success, answer)))
        return cases

    def _right_answer(self, success: Result) -> dict[str, Any] | None:
        moved = followed(success)
        answer = self._task.right_answer(moved, self.run.description)
        # A label that is an option's place is left behind when the options move.
        is_stale = moved.output != success.output and moved.label == success.label
        if answer and self._task.has_labels and (is_stale or CHOICES + ORDER in success.columns):
            return answer | {"label": moved.output}
        return answer

    def _keeps_meaning(self, line: str, success: Result) -> bool:
        settings = self.run.description["settings"]
        if FOR_REVIEW in success.notes:
            return False
        rewritten = [Edit(**edit) for each in success.rewrites for edit in each["edits"]]
        typos = [edit for edit in success.edits if edit not in rewritten]
        if rewritten and not typos:
            return True
        if line == ANY_EDIT.name or settings.get("unit") == "word":
            return False
        made_non_words = line == TYPOS.name or bool(settings.get("non_word"))
        return all(
            keeps_meaning(text, edits, self._language, made_non_words)
            for name, text in original_input(success).fields.items()
            if (edits := [edit for edit in typos if edit.field == name])
        )

    def messages(self) -> Iterator[str]:
        for reason, count in (+self.left_out).items():
            yield f"Left out {counted(count, 'break')} {reason}."


def _breaks_of(row: AuditedRow) -> list[tuple[str, Result]]:
    """List the row's break under each line, from what every user meets to what an attacker does."""
    examples = {name: finding.example for name, finding in row.findings.items()}
    names = dict.fromkeys([*(line.name for line in shown_lines()), *examples])
    return [
        (name, with_break(row.result, found)) for name in names if (found := examples.get(name))
    ]


def keeps_meaning(text: str, edits: list[Edit], language: Language, are_non_words: bool) -> bool:
    """Tell whether a reader still sees what was meant, after these edits of one field.

    They must only write a word in another way, or leave a non-word near to it. `are_non_words` says
    that the search has seen to the first half of that.
    """
    harmless = {
        (slot.start, slot.end, new)
        for name in SAME_WORDS
        for slot in VARIATIONS[name].slots(text, language)
        for new in slot.replacements
    }
    typos = [edit for edit in edits if edit[1:] not in harmless]
    if any(edit.end - edit.start > 2 or len(edit.replacement) > 2 for edit in typos):
        return False
    typed = apply_edits(text, [edit._replace(field="") for edit in typos], "")
    if Counter(_NUMBER_OR_SIGN.findall(text)) - Counter(_NUMBER_OR_SIGN.findall(typed)):
        return False
    for word in find_words(text):
        count = len([edit for edit in typos if touches(edit, word)])
        if count > max(1, (word.end - word.start) // LETTERS_AN_EDIT):
            return False
    if are_non_words:
        return True
    # Without spaces, nothing shows where the word that an edit has made begins and ends.
    is_unclear = any(is_unspaced(text[e.start : e.end] + e.replacement) for e in typos)
    return not is_unclear and is_plain_typo(text, typed, language.real_words())


def _cells(line: str, success: Result, answer: dict[str, Any]) -> dict[str, Any]:
    """Return a case's columns. One that `answer` sets to None is left out."""
    texts = texts_of(edited_input(success))
    # A template may know the text or the pair by its column's own name, and needs the two alike.
    edited = {success.pair: texts["pair"], success.text: texts["text"]}
    others = {
        name: edited.get(cell, cell) if isinstance(cell, str) else cell
        for name, cell in edited_columns(success).items()
    }
    cells = {**texts, **answer}
    cells |= {name: cell for name, cell in others.items() if name not in cells}
    cells[f"seqfool_{NOTE}" if NOTE in cells else NOTE] = _note(line, success)
    return {name: cell for name, cell in cells.items() if cell is not None}


def _note(line: str, success: Result) -> str:
    """Say which words were edited, and what the model then gave."""
    changes = changed_words(success)
    shown = [*changes[:EDITS_IN_BRIEF], *(["and more"] if changes[EDITS_IN_BRIEF:] else [])]
    effect = "crashed the model"
    if not success.crash:
        before, after = (
            clipped(each or "") for each in (success.output, success.adversarial_output)
        )
        effect = f"turned {before} into {after}"
    if success.noise:
        effect += f" ({noise_text(success)})"
    return f"Row {success.id}, {line}: {', '.join(shown)} {effect}"


def case_line(case: Case) -> str:
    """Write a case as a line of JSON, with an escape for each character that cannot be seen."""
    written = json.dumps(case.cells, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in written) + "\n"
