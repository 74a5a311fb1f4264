"""The model's answer to what is typed."""

from dataclasses import replace
from typing import Any

from seqfool.core.result import result_of, stored_value
from seqfool.reporting.live import answer_html
from seqfool.reporting.marks import shortened
from seqfool.web.requests import AboutARow
from seqfool.web.subject import Subject
from seqfool.web.turns import Work


def answer(subject: Subject, _work: Work, asked: AboutARow) -> dict[str, Any]:
    model, example = subject.model(asked.settings), subject.example(asked.row)
    prefix = subject.options(asked.settings)["prefix"]
    strings = model.input_of(example, prefix)
    reply = model.reply(strings, in_full=True)
    record = replace(
        result_of(example, "", "skipped"),
        output=reply.output,
        top=reply.top,
        value=stored_value(reply.value),
        notes=model.remarks(strings),
    )
    return {"output": shortened(reply.output), "html": answer_html(record)}
