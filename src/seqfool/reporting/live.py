"""The pieces of the live page that show records. The templates escape all text."""

from seqfool.core.certificate import Certificate
from seqfool.core.phrases import counted
from seqfool.core.result import Result
from seqfool.reporting.examples import TEMPLATES, example_rows
from seqfool.reporting.marks import shortened
from seqfool.reporting.views import view_of
from seqfool.reporting.wording import answer_text

RIVALS_SHOWN = 5


def _render(macro: str, **values: object) -> str:
    return str(getattr(TEMPLATES.get_template("live.html").module, macro)(**values))


def answer_html(record: Result) -> str:
    view = view_of(record)
    top = [] if view else (record.top or [])[:RIVALS_SHOWN]
    return _render(
        "answer",
        output=answer_text(record.output, None, record.value),
        top=[(shortened(each["answer"]), each["probability"]) for each in top],
        shown=[side._replace(title="") for side in view.sides] if view else [],
        notes=record.notes,
    )


def result_html(result: Result, goal: str, max_edits: int) -> str:
    row = next(example_rows([result]))
    return _render("result", row=row, goal=goal, edits=counted(max_edits, "edit"))


def certificate_html(certificate: Certificate, result: Result) -> str:
    return _render("proof", row=next(example_rows([result])), certificate=certificate)
