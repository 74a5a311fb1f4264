"""Every report of an audit starts with one line: pass, fail or undecided, and why."""

from seqfool.commands.audit.built_in import NATURAL_TYPOS, TYPOS
from seqfool.commands.audit.noise import against_the_noise, noise_sentences
from seqfool.commands.audit.record import Audit
from seqfool.commands.audit.weak_spots import captioned_examples
from seqfool.commands.audit.wording import (
    is_finished,
    line_text,
    measured_lines,
    on_its_rows,
    stop_text,
)
from seqfool.core.result import NO_BREAK_FOUND
from seqfool.core.utils import counted, percent
from seqfool.metrics.gate import NOT_TESTED, judge_sentence
from seqfool.reporting.marks import visible
from seqfool.reporting.wording import Verdict, capitalised, plain_lines, verdict_line


def status_of(audit: Audit) -> Verdict | None:
    """Return the verdict. Even without a gate, an audit fails if it could test no row."""
    is_untested = audit["untested"] == audit["rows"] and (audit["rows"] or audit["errors"])
    return audit["verdict"] or ("failed" if is_untested else None)


def headline(audit: Audit) -> str:
    """Give the verdict and its reason or, without a gate, the main accuracies, and any noise."""
    return " ".join([_verdict(audit), *noise_sentences(audit)])


def _verdict(audit: Audit) -> str:
    status, baseline = status_of(audit), audit["baseline"]
    if status is None:
        return f"No gate was set, so nothing passes or fails. {_main_accuracies(audit)}"
    if not baseline:
        return _of_the_gate(audit, status)
    reason = baseline["failure"] or (
        f"the model is not significantly worse than the baseline, on "
        f"{counted(baseline['rows'], 'row')} and {counted(len(baseline['lines']) - 1, 'line')}"
    )
    judge = f". The judge is {audit['judge']}" if audit["judge"] else ""
    if audit["fail_under"] is None or audit["failure"] == reason:
        return verdict_line(status, reason + judge)
    also = "" if baseline["verdict"] == "undecided" else f" {capitalised(reason)}."
    return _of_the_gate(audit, status) + also


def _of_the_gate(audit: Audit, status: Verdict) -> str:
    if status != "passed":
        return verdict_line(status, audit["failure"] or NOT_TESTED, audit["fail_under"])
    low, high = map(percent, audit["bounds"] or (0, 1))
    amount, judge = low if low == high else f"{low} to {high}", audit["judge"]
    if audit["draws"]:
        found = f"lies between {low} and {high}, by a 95% interval on {audit['draws']:,} draws"
    elif judge:
        found = f"is {amount}, as the share of rows with {NO_BREAK_FOUND} under every edit"
    else:
        found = f"is proved to be {amount}"
    found += judge_sentence(judge, audit["warnings"])
    measure = "the share never silently wrong" if audit["shares"] else "accuracy"
    return verdict_line(
        status, f"{measure} {line_text(audit['gate'])} {found}", audit["fail_under"]
    )


def _main_accuracies(audit: Audit) -> str:
    if not audit["rows"]:
        return f"Nothing was measured, since {stop_text(audit)}."
    measured = measured_lines(audit)
    lines = [line for line in (NATURAL_TYPOS, TYPOS) if line in measured] or measured[:2]
    parts = [
        f"{on_its_rows(audit, e)} {line_text(e.name)}{against_the_noise(audit, e)}" for e in lines
    ]
    what = "accuracy" if audit["labelled"] else "the share of answers that stay"
    if three := audit["shares"]:
        what = "the share of silently wrong answers"
        parts = [
            ("" if line.score(audit).is_exact else "at least ")
            + f"{percent(three[line.name]['silently_wrong'])} {line_text(line.name)}"
            for line in lines
            if line.name in three
        ]
    if audit["labelled"] or not parts:
        clean = three["clean"]["silently_wrong"] if three else audit["clean_accuracy"]
        parts.insert(0, f"{percent(clean)} on clean text")
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    rest = "" if is_finished(audit) else f" It is unfinished, since {stop_text(audit)}."
    return f"On {counted(audit['rows'], 'row')}, {what} is {listed}.{rest}"


def failure_text(audit: Audit) -> str:
    """Explain a gate that did not pass in plain text, for the message of a test."""
    if audit["verdict"] == "undecided":
        lines = [f"Whether {audit['model']} is robust enough is {audit['failure']}."]
    else:
        lines = [f"{audit['model']} is not robust enough: {audit['failure']}."]
    lines.append(f"At least {audit['fail_under']} is required.")
    if audit["rows"]:
        clean = percent(audit["clean_accuracy"])
        lines[-1] += f" Clean accuracy is {clean}, on {counted(audit['rows'], 'row')}."
    for caption, result in captioned_examples(audit):
        lines += ["", f"Row {result.id}. {caption}:"]
        lines += (f"  {each}" for each in plain_lines(result, brief=True))
    for warning in audit["warnings"]:
        lines += ["", f"Warning: {warning}"]
    return "\n".join(map(visible, lines))
