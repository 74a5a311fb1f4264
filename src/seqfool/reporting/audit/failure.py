"""A failed gate as plain text, for the message of a test."""

from collections.abc import Iterator

from seqfool.core.phrases import counted, percent
from seqfool.metrics.audit.record import Audit
from seqfool.reporting.audit.weak_spots import captioned_examples
from seqfool.reporting.marks import visible
from seqfool.reporting.wording import plain_lines


def failure_text(audit: Audit) -> str:
    return "\n".join(map(visible, _lines(audit)))


def _lines(audit: Audit) -> Iterator[str]:
    if audit["verdict"] == "undecided":
        yield f"Whether {audit['model']} is robust enough is {audit['failure']}."
    else:
        yield f"{audit['model']} is not robust enough: {audit['failure']}."
    required = f"At least {audit['fail_under']} is required."
    if audit["rows"]:
        clean = percent(audit["clean_accuracy"])
        required += f" Clean accuracy is {clean}, on {counted(audit['rows'], 'row')}."
    yield required
    for caption, result in captioned_examples(audit):
        yield from ("", f"Row {result.id}. {caption}:")
        yield from (f"  {line}" for line in plain_lines(result))
    for warning in audit["warnings"]:
        yield from ("", f"Warning: {warning}")
