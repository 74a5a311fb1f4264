"""False breaks, power and cost on mocks that sample, for docs/results.md.

No data or download is needed. `--rows` sets the rows of each cell.
"""

import argparse
import json
import logging
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from common import header, row

import seqfool
from seqfool.commands.audit import QUERIES_ON_A_SERVER
from seqfool.options.sampling import FEW_SAMPLES, SAMPLES

KEYWORDS = {"card", "transfer", "statement", "password"}
TEXTS = [
    f"{opening} my {thing} {problem} {when}"
    for when, opening, problem, thing in product(
        ("today", "again", "this morning", "last week", "at home"),
        ("Hello,", "Please help,", "Why has", "I think"),
        ("stopped working", "gone missing", "been blocked", "not arrived", "expired"),
        sorted(KEYWORDS),
    )
]
WORDINGS = ("It takes {} days.", "That will take {} days.", "You should expect it in {} days.")
Answer = Callable[[int, Random], Any]
"""It writes the nth answer."""
KINDS: dict[str, tuple[Sequence[float], Answer, dict[str, Any]]] = {
    "2 labels, evenly": ((1, 1), lambda n, _: f"label {n}", {"returns": "label"}),
    "2 labels, 9 to 1": ((9, 1), lambda n, _: f"label {n}", {"returns": "label"}),
    "2 labels, 99 to 1": ((99, 1), lambda n, _: f"label {n}", {"returns": "label"}),
    "10 labels, evenly": ((1,) * 10, lambda n, _: f"label {n}", {"returns": "label"}),
    "10 labels, one at 70%": ((21, *(1,) * 9), lambda n, _: f"label {n}", {"returns": "label"}),
    "Free replies, one fact at 70%": (
        (7, 1, 1, 1),
        lambda n, random: random.choice(WORDINGS).format(3 + n),
        {"returns": "text", "reply_judge": "rules"},
    ),
    "JSON, one value at 70%": (
        (7, 1, 1, 1),
        lambda n, random: dict(random.sample([("intent", "card"), ("days", n)], 2)),
        {"returns": "json"},
    ),
}
METHODS: dict[str, dict[str, Any]] = {
    "guided": {},
    "random": {"method": "random", "max_queries": 300},
    "charmer": {"method": "charmer", "max_queries": 300},
    "exhaustive": {"method": "exhaustive", "alphabet": "human"},
}
LEVELS = (
    (0, 1),
    (0.05, 1),
    (0.05, 0.5),
    (0.15, 0.9),
    (0.15, 0.6),
    (0.3, 0.9),
    (0.3, 0.7),
    (0.45, 1),
)
"""Each is the chance of the other label, on clean text and once the keyword is spoilt."""


class Mock:
    def __init__(self, answer: Callable[[str, Random], Any], seed: object = 0) -> None:
        self.answer, self.random, self.calls = answer, Random(str(seed)), 0

    def __call__(self, text: str) -> Any:
        self.calls += 1
        return self.answer(text, self.random)


def at_random(kind: str, seed: object) -> Mock:
    weights, write, _ = KINDS[kind]
    numbers = range(len(weights))
    return Mock(lambda _, random: write(random.choices(numbers, weights)[0], random), (kind, seed))


def planted(noise: float, broken: float) -> Mock:
    """Only edits of the keyword, or of the spaces beside it, have any effect."""

    def answer(text: str, random: Random) -> str:
        is_whole = not KEYWORDS.isdisjoint(text.split())
        return "other" if random.random() < (noise if is_whole else broken) else "usual"

    return Mock(answer, (noise, broken))


def share(count: float, rows: int) -> str:
    return f"{count / rows:.1%}"


def false_breaks(texts: list[str]) -> None:
    """No mock is declared to sample, so the job has to find that out too."""
    header("Mock", *METHODS, "One text a job", "Audit, any line", "Too noisy to test")
    for kind, (_, _, options) in KINDS.items():
        runs = [
            seqfool.attack(at_random(kind, name), texts, **{"alphabet": "letters"} | own, **options)
            for name, own in METHODS.items()
        ]
        mock = at_random(kind, "alone")
        alone = [seqfool.attack(mock, text, max_queries=40, **options)[0] for text in texts]
        broken = [sum(each.status == "success" for each in run) for run in (*runs, alone)]
        lines = audited(at_random(kind, "audit"), texts, max_queries=500, **options)
        untested = runs[0].summary["counts"].get("untested", 0)
        counts = [*broken, len(lines), untested]
        row(kind, *(share(count, len(texts)) for count in counts))


def audited(mock: Mock, texts: list[str], **options: Any) -> list[Any]:
    """Return the findings of the rows that any line of an audit broke."""
    with TemporaryDirectory() as folder:
        seqfool.audit(mock, texts, out=folder, advice_share=0, **options)
        lines = Path(folder, "audit.jsonl").read_text().splitlines()
    rows = [json.loads(line)["findings"] for line in lines]
    return [each for each in rows if any(finding["example"] for finding in each.values())]


def power(texts: list[str]) -> None:
    header("Noise", "Once edited", "Attack", "Replies a row", "Audit of a server", "Replies a row")
    for noise, broken in LEVELS:
        mock, options = planted(noise, broken), {"returns": "label", "samples": SAMPLES}
        run = seqfool.attack(mock, texts, max_edits=1, alphabet="letters", **options)
        found = sum(KEYWORDS.isdisjoint((e.adversarial or e.text).split()) for e in run)
        cells = [share(found, len(texts)), f"{mock.calls / len(texts):.0f}"]
        mock, options["samples"] = planted(noise, broken), FEW_SAMPLES
        found = len(audited(mock, texts, max_queries=QUERIES_ON_A_SERVER, **options))
        cells += [share(found, len(texts)), f"{mock.calls / len(texts):.0f}"]
        row(f"{noise:.0%}", f"{broken:.0%}", *cells)


def main() -> None:
    parts = {"false": false_breaks, "power": power}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--rows", type=int, default=100)
    given = parser.parse_args()
    logging.getLogger("seqfool").setLevel(logging.ERROR)
    for name in given.parts or parts:
        parts[name](Random(0).sample(TEXTS, given.rows))


if __name__ == "__main__":
    main()
