"""Put a model to the use that a track fixes, and put the rows' labels in that model's terms."""

import json
from typing import Any

from seqfool.commands.benchmark import BenchmarkOptions, protocol
from seqfool.commands.benchmark.protocol import SENTIMENTS, Data, Track
from seqfool.core.capabilities import Outputs
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Model, trainable_of
from seqfool.data.spool import Spool
from seqfool.models.loading import load
from seqfool.models.options import LoadRequest
from seqfool.models.uses.prompts import Generator, ScoringGenerator
from seqfool.options.declaring import picked
from seqfool.options.shared import parse_label_map
from seqfool.runs.cost import CHECKS_A_ROW, expect
from seqfool.runs.job import RunOptions
from seqfool.runs.loading import load_bare

SWAPS_A_CHARACTER = 0.4
OTHER_TRACK = (
    "Choose its own --track, which for a generator is prompted, or give a function that calls it."
)


def examples_of(track: Track, data: Data, options: BenchmarkOptions) -> list[Example]:
    names, examples = _label_names(options), []
    # A classifier that has the labels' names goes by them, and any other by their numbers.
    is_by_name = track.name == "prompted" or options["label_map"] or options["url"]
    for number, row in enumerate(data.rows):
        own = {name: value for name, value in row.items() if name in ("text", "pair", "label")}
        columns = {name: value for name, value in row.items() if name not in own}
        if track.name in ("classification", "prompted"):
            own["label" if is_by_name else "label_name"] = names[int(row["label"])]
        examples.append(Example(number, **own, columns=columns))
    return examples


def _label_names(options: BenchmarkOptions) -> list[Any]:
    renamed = parse_label_map(options["label_map"])
    names = [renamed.get(name) for name in SENTIMENTS]
    if renamed and (None in names or len(renamed) > len(names) or names[0] == names[1]):
        raise InputError("--label-map must name both labels, as in negative=bad,positive=good.")
    return names if renamed else list(SENTIMENTS)


def load_for_track(
    given: Any, track: Track, data: Data, rows: Spool, options: BenchmarkOptions
) -> tuple[Model, bool]:
    """Return the model without its defence, and whether it is an NLI model that classifies."""
    own = picked(RunOptions, {**options, **track.use, "corpus": data.corpus})
    limit, own["max_new_tokens"] = own["max_new_tokens"], None
    if own["url"] and own["template"] and (body := LoadRequest.of(own)["request_file"]):
        prompted = json.dumps(body).replace("{text}", json.dumps(own["template"])[1:-1])
        own["request_file"], own["template"] = json.loads(prompted), None
    elif own["url"] and track.name == "classification":
        own["task"], own["choices"] = None, None if own["answer_path"] else _label_names(options)
    most = protocol.DRAWS + protocol.SEARCHED["max_queries"] + 3 * CHECKS_A_ROW
    expect(given, rows, own, lambda row: most + SWAPS_A_CHARACTER * len(row.text), "up to about")
    try:
        model = load_bare(given, own, own["device"], rows.columns, rows[0])
    except InputError as error:
        # The usual remedy is to give or drop an option that the protocol fixes.
        problem, _, remedy = str(error).rpartition(". ")
        if "--task" in remedy or "--choices" in remedy:
            raise InputError(f"{problem}. {OTHER_TRACK}") from error
        raise
    # A function or an endpoint sets the length of its own replies.
    if limit and isinstance(model.use.base, Generator | ScoringGenerator) and not own["url"]:
        model = load(model, max_new_tokens=limit)
    labels = {label.lower() for label in Outputs.of(model).labels}
    if track.name != "classification":
        return model, False
    if trainable_of(model) and any(label.startswith("entail") for label in labels):
        return load(model, **protocol.ZERO_SHOT), True
    if len(labels) > 2 and not (options["label_map"] or labels >= set(SENTIMENTS)):
        raise InputError(
            f"{model.name} has {len(labels)} labels. Say which two the rows have, as in "
            "--label-map negative=LABEL_0,positive=LABEL_2."
        )
    return model, False
