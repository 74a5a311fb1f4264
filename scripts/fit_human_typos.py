"""Fit the model of human typos on codespell's dictionary, and write assets/human-typos.json.

    python scripts/fit_human_typos.py data/typos/codespell.txt

A tenth of the words is held out. The threshold is set on those, and their coverage is printed.
"""

import argparse
import json
import re
import zlib
from array import array
from collections import Counter, defaultdict
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from rapidfuzz.distance import OSA
from scipy.optimize import minimize
from scipy.sparse import csr_matrix

from seqfool.edits.human_typos import HumanTypo, Table, every_typo, features, habit_of, likelihoods
from seqfool.edits.languages import ENGLISH

ASSET = Path(__file__).parents[1] / "src/seqfool/assets/human-typos.json"
CREDIT = "Fitted on the dictionary of codespell, by the codespell contributors. CC BY-SA 3.0."
FEWEST_SIGHTINGS = 5
PENALTY = 1.0
SMALLEST_WEIGHT = 0.05
SHARE_ALLOWED = 0.25
"""This share counts all typos of the held-out words, also those that hide a word."""

Misspellings = dict[str, list[HumanTypo]]


def one_edit_pairs(path: Path) -> list[tuple[str, str]]:
    """Each misspelling and its word, where there is one correction, one edit away."""
    pairs = re.findall(r"^([a-z']+)->([a-z']+)$", path.read_text("utf-8"), re.MULTILINE)
    return [(wrong, right) for wrong, right in pairs if OSA.distance(wrong, right) == 1]


def is_held_out(word: str) -> bool:
    """By its start, so that `access` and `accessed` fall on the same side."""
    return zlib.crc32(word[:5].encode()) % 10 == 0


def typos_made(pairs: list[tuple[str, str]]) -> Misspellings:
    typed = defaultdict(set)
    for wrong, right in pairs:
        typed[right].add(wrong)
    made = {
        word: [typo for typo in every_typo(word, ascii_lowercase) if typo.typed(word) in wrong]
        for word, wrong in typed.items()
    }
    return {word: typos for word, typos in made.items() if typos}


def fit(seen: Misspellings) -> dict[str, float]:
    """Fit a softmax over each word's typos, by maximum likelihood with an L2 penalty."""
    sightings = Counter(name for word in seen for s in seen[word] for name in features(word, s))
    names = sorted(name for name, count in sightings.items() if count >= FEWEST_SIGHTINGS)
    numbers = {name: number for number, name in enumerate(names)}
    columns, row_ends, targets, sizes = array("i"), array("i", [0]), array("d"), []
    for word, made in seen.items():
        typos = list(every_typo(word, ascii_lowercase))
        sizes.append(len(typos))
        # Some words have dozens of entries, which would drown out the others.
        weight_of = dict.fromkeys(made, len(made) ** -0.5)
        for typo in typos:
            columns.extend([numbers[name] for name in features(word, typo) if name in numbers])
            row_ends.append(len(columns))
            targets.append(weight_of.get(typo, 0.0))
    matrix = csr_matrix((np.ones(len(columns)), columns, row_ends))  # typos by features
    starts, observed = np.cumsum([0, *sizes[:-1]]), np.array(targets)
    word_weights = np.add.reduceat(observed, starts)
    # Steps in units of each feature's own spread converge in far fewer rounds.
    scale = (matrix.T @ observed + PENALTY) ** -0.5

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled * scale
        scores = matrix @ weights
        odds = np.exp(scores)
        totals = np.add.reduceat(odds, starts)
        expected = odds * np.repeat(word_weights / totals, sizes)
        loss = word_weights @ np.log(totals) - observed @ scores + PENALTY * weights @ weights / 2
        return loss, (matrix.T @ (expected - observed) + PENALTY * weights) * scale

    start = np.zeros(len(names))
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 80})
    weights = zip(names, (found.x * scale).tolist(), strict=True)
    return {name: round(each, 2) for name, each in weights if abs(each) >= SMALLEST_WEIGHT}


def least_odds(held_out: Misspellings, weights: dict[str, float]) -> float:
    every, made = [], []
    for word, typos in held_out.items():
        chances = likelihoods(word, weights)
        every += [chance * len(chances) for chance in chances.values()]
        made += [chances[typo] * len(chances) for typo in typos]
    least = round(float(np.quantile(every, 1 - SHARE_ALLOWED)), 2)
    print(f"Odds of {least} cover {np.mean(np.array(made) >= least):.1%} of {len(made)} held out.")
    return least


def habit_shares(seen: Misspellings) -> dict[str, float]:
    habits = Counter(habit_of(word, typo, ENGLISH) for word in seen for typo in seen[word])
    return {name: round(count / habits.total(), 3) for name, count in habits.items() if name}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dictionary", type=Path, help="lines of the form wrong->right")
    parser.add_argument("--out", type=Path, default=ASSET)
    given = parser.parse_args()
    pairs = one_edit_pairs(given.dictionary)
    training = typos_made([pair for pair in pairs if not is_held_out(pair[1])])
    held_out = typos_made([pair for pair in pairs if is_held_out(pair[1])])
    weights = fit(training)
    table = Table(
        credit=CREDIT,
        least_odds=least_odds(held_out, weights),
        shares=habit_shares(training),
        weights=weights,
    )
    given.out.write_text(json.dumps(table, indent=0, sort_keys=True) + "\n")
    print(f"Wrote {len(weights)} weights, from {sum(map(len, training.values()))} misspellings.")


if __name__ == "__main__":
    main()
