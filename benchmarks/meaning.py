"""How often breaks keep the meaning, and how often `same_meaning` is right.

For `paraphrase`, set PARAPHRASER_URL to a server of SmolLM2-360M-Instruct.

A language model read each break, and meaning_labels.tsv has its verdicts. A break that has none is
printed, to be read and added. The file names only the changed words, and no whole text.
"""

import csv
import os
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
SENTIMENTS = {"0": "NEGATIVE", "1": "POSITIVE"}
BREAKS_READ = {
    "default": {"DistilBERT": 50, "Router": 50},
    "synonym": {"Router, least sure": 25, "DistilBERT, least sure": 6},
    "paraphrase": {"Router, least sure": 15},
}


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def model_and_rows(name: str, data: Path) -> tuple[Any, list[dict[str, Any]]]:
    """Nothing was tuned on these rows. Where breaks are rare, the least sure come first."""
    if name.startswith("DistilBERT"):
        model, rows = seqfool.load(DISTILBERT), sst2_rows(data)[100 * (name == "DistilBERT") :]
    else:
        model, rows = seqfool.load(router(data)), banking_rows(data, "test")
        rows = Random(0).sample(rows, len(rows))
    if name.endswith("least sure"):
        said = seqfool.predict(model, [each["text"] for each in rows])
        leads = [each.top[0]["probability"] - each.top[1]["probability"] for each in said]
        truths = (SENTIMENTS.get(str(each["label"]), each["label"]) for each in rows)
        right = (number for number, truth in enumerate(truths) if said[number].output == truth)
        rows = [rows[number] for number in sorted(right, key=leads.__getitem__)]
    return model, rows


def results(model: Any, rows: Sequence[Any], **options: Any) -> Iterator[seqfool.Result]:
    for start in range(0, len(rows), ROWS_A_CALL):
        yield from seqfool.attack(model, rows[start : start + ROWS_A_CALL], **options)


def breaks(part: str, name: str, wanted: int, data: Path) -> None:
    labels = {tuple(each.values())[:-1]: each["keeps_meaning"] for each in table(LABELS)}
    options = {} if part == "default" else {"edits": part}
    if part == "paraphrase":
        options |= {"paraphraser": "server:smol", "paraphraser_url": os.environ["PARAPHRASER_URL"]}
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


def check(data: Path, count: int | None) -> None:
    rows = table(data / "queries/rewordings.tsv")[:count]
    truth = [each["keeps_meaning"] == "True" for each in rows]
    said = seqfool.same_meaning(*([each[name] for each in rows] for name in ("text", "rewording")))
    both = sum(map(min, truth, said))
    header("Rewordings", "Keep the meaning", "Pass", "Precision", "Recall")
    row(len(rows), sum(truth), sum(said), rate(both, sum(said)), rate(both, sum(truth)))


def main() -> None:
    given = arguments(__doc__, ["check", *BREAKS_READ])
    if "check" in given.parts:
        check(given.data, given.rows)
    if parts := [part for part in BREAKS_READ if part in given.parts]:
        header("Edits", "Model", "Rows broken", "Keep the meaning", "Share")
    for part in parts:
        for name, wanted in BREAKS_READ[part].items():
            breaks(part, name, given.rows or wanted, given.data)


if __name__ == "__main__":
    main()
