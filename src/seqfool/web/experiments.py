"""These jobs measure the two classic experiments, for the page to step through."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING, Any

from seqfool.core.capabilities import Outputs
from seqfool.core.edits import Slot
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD
from seqfool.core.model import Model, gradients_of
from seqfool.models.loading import load
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.reporting.marks import conspicuous, pieces, visible
from seqfool.search.plan import make_plan
from seqfool.web.served import ExperimentRequest
from seqfool.web.work import Work

if TYPE_CHECKING:
    from seqfool.search.continuous import EmbeddingAttack

MOST_STOPS, MOST_PLACES_TRIED = 8, 12
UNKNOWN = "<unk>"
SPECIAL_WORDS = {
    UNKNOWN: "any word that the model does not know",
    "<eos>": "the end of the sentence",
    "N": "any number",
}
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")

Measured = dict[str, Any]


@cache
def _bundled(name: str) -> Model:
    return load(name, device="cpu")


class _Experiment:
    """An experiment attacks the embedding of one word or letter of a text."""

    def __init__(self, name: str, work: Work, text: str, unit: str) -> None:
        from seqfool.search.gradients import take_gradient  # A served function needs no PyTorch.

        self.model, self.text, self._work, self._unit = _bundled(name), text, work, unit
        plan = make_plan(picked(SearchOptions, {"edits": "substitute"}), self.model)
        nothing = f"The model reads no {unit} in this text. Type a few words of English."
        try:
            search, self._verifier = work.start_search(self.model, Example(0, text), plan)
        except InputError:
            raise InputError(nothing) from None
        gradients, clean = gradients_of(self.model), search.space.clean
        assert gradients
        self._search, self._gradients, self.tokens = (
            search,
            gradients,
            gradients.tokenise(clean.input),
        )
        # The model passes over some of a text, and the token before that is no stand-in for it.
        self.slots = {slot.start: slot for slot in search.space.slots if self._is_read(slot)}
        if not self.slots:
            raise InputError(nothing)
        gradient = take_gradient(gradients, search.screen.answer, search.loss_gradient(clean))
        by_token = gradient.sensitive_tokens(list(self.slots.values()), clean)
        self._promising = [slots[0].start for slots in by_token.values()]
        self._promising += [start for start in self.slots if start not in self._promising]

    def _is_read(self, slot: Slot) -> bool:
        first, last = self.tokens.covering(MAIN_FIELD, slot.start, slot.end)
        return first < last and (self._unit == "word" or self.text[slot.start : slot.end].isalpha())

    def run(self, offset: int | None, measure: Callable[["EmbeddingAttack"], Measured]) -> Measured:
        """Measure at an offset. Without one, go from the most sensitive place to one that works."""
        tried = []
        for start in self._promising[:MOST_PLACES_TRIED] if offset is None else [offset]:
            self._work.pause()
            if (attack := self._attack(start)) is None:
                continue
            tried.append(
                measure(attack)
                | {
                    "offset": start,
                    "token": conspicuous(self.text[start : self.slots[start].end]),
                    "output": visible(self._verifier.clean.output),
                    "nearest": attack.nearest_distance(),
                }
            )
            if tried[-1]["works"]:
                return tried[-1]
        if not tried:
            raise InputError(f"No other {self._unit} can go there. Choose another, or type more.")
        return tried[0]

    def _attack(self, start: int) -> "EmbeddingAttack | None":
        from seqfool.search.continuous import EmbeddingAttack

        if start not in self.slots:
            return None
        self._search.space.slots = [self.slots[start]]
        attack = EmbeddingAttack(self._gradients, self._search, (MAIN_FIELD, start))
        return None if attack.nearest_distance() is None else attack

    def stops(
        self, attack: "EmbeddingAttack", direction: Any, least: float = 0
    ) -> Iterator[Measured]:
        """Yield each text that is the nearest from `least` times `direction` on, up to a break."""
        along = list(islice(attack.texts_along(direction), 2 * MOST_STOPS))
        passed = max(sum(epsilon <= least for epsilon, _ in along) - 1, 0)
        for epsilon, candidate in along[passed:][:MOST_STOPS]:
            reply = self.model.reply(candidate.input)
            breaks = self._verifier.is_met(candidate.input, reply)
            yield {
                "epsilon": max(epsilon, least),
                "token": conspicuous(candidate.moves[0].replacement),
                "pieces": pieces(self.text, candidate.edits, MAIN_FIELD),
                "output": visible(reply.output),
                "breaks": breaks,
            }
            if breaks:
                return

    def place(self, start: int, end: int) -> dict[str, Any]:
        return {
            "text": visible(self.text[start:end]),
            "offset": start,
            "starts_a_word": self.text[:start][-1:].isspace(),
            "is_read": start in self.slots,
        }


def _any_breaks(stops: list[Measured]) -> bool:
    return any(each["breaks"] for each in stops)


def fgsm(work: Work, asked: ExperimentRequest) -> Measured:
    experiment = _Experiment("ptb-lstm", work, asked.text, "word")

    def measure(attack: "EmbeddingAttack") -> Measured:
        steps: Measured = {
            name: {"length": float(each.norm()), "stops": list(experiment.stops(attack, each))}
            for name, each in (("raw", attack.gradient), ("sign", attack.gradient.sign()))
        }
        return steps | {"works": any(_any_breaks(each["stops"]) for each in steps.values())}

    found = experiment.run(asked.offset, measure)
    outputs = {found["output"], *(s["output"] for n in ("raw", "sign") for s in found[n]["stops"])}
    places = [experiment.place(slot.start, slot.end) for slot in experiment.slots.values()]
    return found | {"places": places, "notes": list(_vocabulary_notes(experiment, outputs))}


def _vocabulary_notes(experiment: _Experiment, outputs: set[str]) -> Iterator[str]:
    words, tokens = Outputs.of(experiment.model).labels, experiment.tokens
    unknown = [
        f"\u201c{visible(experiment.text[place.start : place.end])}\u201d"
        for token, place in zip(tokens.ids, tokens.places, strict=True)
        if place and words[token] == UNKNOWN
    ]
    if unknown:
        yield (
            f"The model knows only {len(words):,} words, from newspapers of 1989, so it reads "
            f"{', '.join(dict.fromkeys(unknown))} as {UNKNOWN}, for unknown."
        )
    for word, meaning in SPECIAL_WORDS.items():
        if word in outputs:
            yield f"As a prediction, {word} stands for {meaning}."


def _in_plain_letters(text: str) -> str:
    """Take off accents and straighten quotes, since the corrector skips any word with one."""

    def plain(character: str) -> str:
        base = unicodedata.normalize("NFD", character)[0]
        return base if base.isascii() else character

    return "".join(map(plain, unicodedata.normalize("NFC", text).translate(_PLAIN_MARKS)))


def deepfool(work: Work, asked: ExperimentRequest) -> Measured:
    text = _in_plain_letters(asked.text)
    experiment = _Experiment("spell-lstm", work, text, "letter")

    def measure(attack: "EmbeddingAttack") -> Measured:
        path, crossed = attack.deepfool_path()
        # A step may bend back, so the length is that of the whole way, which only grows.
        ways = [0.0, *accumulate(float((b - a).norm()) for a, b in pairwise(path))]
        steps = [
            {"length": way, **_likeliest(experiment.model, attack, step)}
            for way, step in zip(ways, path, strict=True)
        ]
        stops = [
            stop | {"length": ways[-1] + (stop["epsilon"] - 1) * float(path[-1].norm())}
            for stop in (experiment.stops(attack, path[-1], least=1) if crossed else ())
        ]
        return {"steps": steps, "crossed": crossed, "stops": stops, "works": _any_breaks(stops)}

    places = [experiment.place(*found.span()) for found in re.finditer(r"[^\W\d_]", text)]
    notes = []
    if text != asked.text:
        notes.append(f"The corrector knows no accents or curly quotes, so it gets: {visible(text)}")
    if not all(each["is_read"] for each in places):
        notes.append("It skips a word with other signs in it, so those letters cannot be chosen.")
    return experiment.run(asked.offset, measure) | {"places": places, "notes": notes}


def _likeliest(corrector: Any, attack: "EmbeddingAttack", step: Any) -> Measured:
    """Give the probabilities of the clean output's letter, and of the likeliest other."""
    probabilities, own = attack.likelihoods_after(step)
    others = probabilities.clone()
    others[own] = 0
    return {
        role: {
            "name": conspicuous(corrector.choice_name(n)),
            "probability": float(probabilities[n]),
        }
        for role, n in (("own", own), ("runner_up", int(others.argmax())))
    }
