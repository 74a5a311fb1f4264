"""What a certificate covers, and certified accuracy against radius."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqfool.core.result import FORMAT_VERSION
from seqfool.core.settings import flag
from seqfool.reporting.marks import counted
from seqfool.reporting.section import Section
from seqfool.reporting.summary import wilson_interval
from seqfool.reporting.wording import BRACKETS, Table, percent, with_interval

_UNITS = {"char": "character", "word": "word"}
_ALPHABETS = {
    "letters": "the letters a to z",
    "keyboard": "neighbouring keys",
    "ascii": "printable ASCII",
    "homoglyph": "look-alike letters",
    "invisible": "invisible characters",
}
_NARROWING = (
    "position field neighbours protect protect_pattern keep_stop_words within_words keep_ends "
    "one_per_word non_word"
).split()
ROWS_OF_THE_TABLE = 12


def exact_covers(description: dict[str, Any], options: Mapping[str, Any]) -> str:
    settings = description["settings"]
    put_in = _ALPHABETS[settings["alphabet"]]
    if settings["unit"] == "word":
        put_in = (
            "the words of --vocabulary" if "vocabulary" in options else "the default vocabulary"
        )
    narrowing = [
        flag(name) if value is True else f"{flag(name)} {value}"
        for name in _NARROWING
        if (value := settings[name]) not in (None, []) and value is not False
    ]
    puts_in = bool({"insert", "substitute"} & set(settings["edits"]))
    terms = [f", putting in {put_in}"] * puts_in + [f", under {each}" for each in narrowing]
    claim = f"a chrF of at least {settings['chrf']:g}" if settings["chrf"] else "the same answer"
    return (
        f"{description['model']['name']} gives {claim} for every string within the radius in "
        f"{_UNITS[settings['unit']]} edits that do not overlap ({', '.join(settings['edits'])})"
        f"{''.join(terms)}. Not covered: edits outside the "
        "model's window, on or beside its special tokens, or that spell one or leave the text "
        "blank."
    )


def deletion_covers(unit: str, rate: float, alpha: float, after: Sequence[str]) -> str:
    chain = ",".join([f"deletion:{unit}:{rate:g}", *after])
    return (
        f"With {100 * (1 - alpha):g}% confidence, the smoothed classifier gives the same answer "
        f"after any insertions, deletions and substitutions of any {_UNITS[unit]}s, up to the "
        f"radius in all. A swap costs two. Not covered: the plain model. --defence {chain} "
        "estimates the smoothed one from a sample, so it can differ where the vote is close."
    )


def summarise_certificates(records: Sequence[dict[str, Any]], asked: int) -> dict[str, Any]:
    usable = [each for each in records if not each["error"]]
    right = [
        each["radius"] for each in usable if each["correct"] is not False and not each["abstained"]
    ]
    counts = {str(r): sum(own >= r for own in right) for r in range(max([asked, *right]) + 1)}
    return {
        "format_version": FORMAT_VERSION,
        "rows": len(usable),
        "errors": len(records) - len(usable),
        "abstained": sum(each["abstained"] for each in usable),
        "radius": asked,
        "covers": usable[0]["covers"] if usable else None,
        "certified_accuracy": {r: n / len(usable) if usable else None for r, n in counts.items()},
        "intervals": {r: wilson_interval(n, len(usable)) for r, n in counts.items()},
    }


def certificate_table(summary: dict[str, Any]) -> Table:
    rates = list(summary["certified_accuracy"].items())[:ROWS_OF_THE_TABLE]
    rows = [[radius, with_interval(rate, summary["intervals"][radius])] for radius, rate in rates]
    note = (
        f"Of {counted(summary['rows'], 'row')}, with {summary['abstained']:,} abstained on. A row "
        f"without a label counts as right. {BRACKETS}"
    )
    return Table("Certified accuracy", ["Radius", "Right and certified"], rows, note)


def certificate_section(summary: dict[str, Any]) -> Section:
    rates = summary["certified_accuracy"]
    curve = {"name": "certified", "points": [(int(r), rate) for r, rate in rates.items()]}
    return Section(
        "Certificates",
        verdict=f"{percent(rates[str(summary['radius'])])} of the rows are right, and certified "
        f"against {counted(summary['radius'], 'edit')}.",
        introduction=summary["covers"] or "",
        tables=[certificate_table(summary)],
        lead_figures=[{"kind": "certified", "curves": [curve]}] * bool(summary["rows"]),
    )
