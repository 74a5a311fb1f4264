"""What a gradient knows about the corrector: every substitution's estimate beside its effect."""

from collections import defaultdict
from statistics import fmean

import torch
from common import arguments, header, row, short_sentences
from scipy.stats import spearmanr

import seqfool
from seqfool.core.example import Example
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.attack import start_search
from seqfool.search.gradients import EmbeddingDeltas, take_gradient
from seqfool.search.plan import make_plan

FRACTIONS = (0.01, 0.1, 0.3, 1.0)
MOVES_STEPPED = 24


def measure(model: seqfool.Model, text: str) -> dict[str, float]:
    plan = make_plan(picked(SearchOptions, {"edits": "substitute"}), model)
    search = start_search(model, Example(0, text), plan).search
    space, screen = search.space, search.screen
    slope = take_gradient(model, screen.answer, search.objective_gradient(space.clean))
    shifts, gradient = EmbeddingDeltas(space.slots, space.clean, slope), slope.gradients[0]
    legal = [move for move in range(len(shifts)) if space.build([shifts.edit(move)])]
    edits = [shifts.edit(move) for move in legal]
    inputs = [space.original.edited([edit]) for edit in edits]
    broken = torch.tensor(
        screen.suspects(model.rate(inputs, [screen.answer] * len(inputs)))
    ).float()
    gains, places = shifts.along(gradient)[legal], torch.tensor([edit.start for edit in edits])
    at_each_place = [places == place for place in places.unique()]
    lower_case = torch.tensor([text[edit.start].islower() for edit in edits])
    measured = {
        "Random place, random letter": float(broken.mean()),
        "Random place, gradient's letter": fmean(
            float(broken[at][gains[at].argmax()]) for at in at_each_place
        ),
        "Gradient's place, random letter": float(broken[places == places[gains.argmax()]].mean()),
        "Gradient's place and letter": float(broken[gains.argmax()]),
        "Random, capitals left alone": float(broken[lower_case].mean()),
        "Gradient, capitals left alone": float(broken[lower_case][gains[lower_case].argmax()]),
    }
    vectors = model.vectors(slope.tokens.ids)
    sample = search.random.sample(range(len(edits)), MOVES_STEPPED)
    moved = [model.vectors(model.tokenise(inputs[n]).ids) - vectors for n in sample]
    for fraction in FRACTIONS:
        with torch.no_grad():
            logits = [
                model.forced_logits(slope.tokens, vectors + fraction * m, screen.answer)
                for m in moved
            ]
        objectives = screen.objective(screen.rate(torch.stack(logits)), [inputs[n] for n in sample])
        name = f"Rank correlation, {fraction:.0%} of the way"
        measured[name] = spearmanr(gains[sample], objectives).statistic
    return measured


if __name__ == "__main__":
    given = arguments(__doc__, ["all"])
    corrector, columns = seqfool.load("spell-lstm"), defaultdict(list)
    for sentence in short_sentences(given.data, given.rows or 50):
        for name, value in measure(corrector, sentence).items():
            columns[name].append(value)
    header("Measure", "Mean")
    for name, values in columns.items():
        row(name, f"{fmean(values):.2f}")
