"""Fit the weights and the threshold of `same_meaning`, on the pairs of meaning_tuning.tsv.

Its texts were written for seqfool, and its labels are a language model's. A rewording keeps the
meaning if a reader takes it for the same question or statement, even an awkward one. Its source is:

- written word, written sentence: written with the text, to be like a swap for a near word vector,
  or like a paraphrase by a model of duplicate questions.
- wordnet: a word's first synonym in WordNet, whatever its sense.
- translation: put into German by t5-small, and back by flan-t5-base.
- synonym, generator: what `--edits synonym` and `--edits paraphrase` offer before the check.
"""

from pathlib import Path

import numpy as np
import torch
from common import header, row
from meaning import table
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from seqfool.models.meaning import likeness, oddness, passes_the_rules

RECALL = 0.73
"""Real rewordings score lower: a check that had 71% recall on these pairs had 50% on Penha's."""


def main() -> None:
    torch.set_num_threads(1)
    rows = table(Path(__file__).with_name("meaning_tuning.tsv"))
    wanted = RECALL * sum(each["keeps_meaning"] == "yes" for each in rows)
    rows = [each for each in rows if passes_the_rules((each["text"], each["rewording"]))]
    pairs = [(each["text"], each["rewording"]) for each in rows]
    columns = np.hstack([likeness(pairs, "cpu"), oddness(pairs, "cpu")])
    truth = np.array([each["keeps_meaning"] == "yes" for each in rows])
    regression = LogisticRegression().fit(columns, truth)
    folds = GroupKFold().split(columns, groups=[text for text, _ in pairs])
    held_out = cross_val_predict(regression, columns, truth, cv=folds, method="decision_function")
    least = np.sort(held_out[truth])[-round(wanted)]
    header("Weights", "Least score", "Held-out precision", "Held-out recall")
    threshold, precision = least - regression.intercept_[0], truth[held_out >= least].mean()
    row(regression.coef_[0].round(2), f"{threshold:.2f}", f"{precision:.1%}", f"{RECALL:.0%}")


if __name__ == "__main__":
    main()
