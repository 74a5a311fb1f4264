"""How often breaks keep the meaning.

A language model read each break, and meaning_labels.tsv has its verdicts. A break that has none is
printed, to be read and added. The file names only the changed words, and no whole text.
"""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

from common import DISTILBERT, arguments, header, rate, row, sst2_rows
from defences import banking_rows, router

import seqfool
from seqfool.reporting.wording import changed_words

LABELS = Path(__file__).with_name("meaning_labels.tsv")
ROWS_A_CALL = 5
BREAKS_READ = {
    "default": {"DistilBERT": 50, "Router": 50},
}


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def model_and_rows(name: str, data: Path) -> tuple[Any, list[dict[str, Any]]]:
    """Nothing was tuned on these rows."""
    if name == "DistilBERT":
        return seqfool.load(DISTILBERT), sst2_rows(data)[100:]
    rows = banking_rows(data, "test")
    return seqfool.load(router(data)), Random(0).sample(rows, len(rows))


def results(model: Any, rows: Sequence[Any], **options: Any) -> Iterator[seqfool.Result]:
    for start in range(0, len(rows), ROWS_A_CALL):
        yield from seqfool.attack(model, rows[start : start + ROWS_A_CALL], **options)


def breaks(part: str, name: str, wanted: int, data: Path) -> None:
    labels = {tuple(each.values())[:-1]: each["keeps_meaning"] for each in table(LABELS)}
    options = {} if part == "default" else {"edits": part}
    tried = found = kept = 0
    for number, result in enumerate(results(*model_and_rows(name, data), **options)):
        tried += result.status != "skipped"
        if result.status == "success":
            key = (part, name, str(number), "; ".join(changed_words(result)))
            found, kept = found + 1, kept + (labels.get(key) == "yes")
            if key not in labels:
                print("Unread:", *key, " ".join(result.adversarial.split()), sep="\t", flush=True)
        if found == wanted:
            break
    row(f"`{part}`", name, f"{found} of {tried}", f"{kept} of {found}", rate(kept, found))


def main() -> None:
    given = arguments(__doc__, [*BREAKS_READ])
    if parts := [part for part in BREAKS_READ if part in given.parts]:
        header("Edits", "Model", "Rows broken", "Keep the meaning", "Share")
    for part in parts:
        for name, wanted in BREAKS_READ[part].items():
            breaks(part, name, given.rows or wanted, given.data)


if __name__ == "__main__":
    main()
