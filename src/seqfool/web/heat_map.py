"""The heat map shows where a text is fragile, from random edits that are really tried.

A rewrite belongs to no one word, so the worst rewrites of the row are listed instead.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest
from statistics import fmean
from typing import Any, NamedTuple

from seqfool.core.capabilities import Runtime
from seqfool.core.edits import Candidate, Slot
from seqfool.core.errors import InputError
from seqfool.core.inputs import MAIN_FIELD, Edit, Input
from seqfool.core.result import FLAGGED, stored_value
from seqfool.core.rewrites import Rewritten
from seqfool.core.utils import in_batches
from seqfool.core.words import find_words
from seqfool.edits.rewrite_space import has_rewrites
from seqfool.reporting.marks import Piece, pieces, shortened, visible
from seqfool.reporting.wording import answer_text
from seqfool.search.attack import Started, clean_result
from seqfool.search.driver import Driver
from seqfool.search.protocol import REFUSED, Method, Requests, Score, Search, Try
from seqfool.search.verifier import Verifier
from seqfool.web.served import Row, RowRequest, ServedModel, SpanRequest, row_after
from seqfool.web.work import Work

EDITS_TRIED, EDITS_TRIED_ON_A_SMALL_MODEL = 128, 400
EDITS_A_ROUND = 16
EDITS_LISTED = 6
LEVELS = 4

Place = tuple[str, int]
"""A place is a field, and an offset in it."""


class _ScoreAll(Method):
    allows_bfloat16 = True

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        self.scores: dict[Candidate, Score] = {}

    def run(self, search: Search) -> Requests[None]:
        decode_above = math.inf if search.screen.decoding_is_costly else None
        for batch in in_batches(self._candidates, EDITS_A_ROUND):
            scored = zip(batch, (yield Try(batch, decode_above)), strict=True)
            self.scores.update(pair for pair in scored if pair[1] != REFUSED)


class _Sample(NamedTuple):
    scores: dict[Candidate, Score]
    has_a_break: bool
    """An ordinary prediction has confirmed that one of the edits breaks the row."""


def _started(served: ServedModel, work: Work, asked: RowRequest) -> Started:
    """Start a search, unless every edit would seem to break the row."""
    model, example = served.model(asked.settings), served.example(asked.row)
    plan = served.prepared_for(asked.settings, example).plan
    started = work.start_search(model, example, plan)
    clean = clean_result(example, plan, started.verifier, trusts_the_defence=True)
    if clean.status == "skipped":
        reason = "The answer meets the goal without any edit."
        if clean.correct is False:
            reason = FLAGGED if clean.flagged else "This row is wrong without any edit."
        raise InputError(f"{reason} So there is nothing to break.")
    if clean.error:
        raise InputError(clean.error)
    return started


def _scored_sample(
    work: Work, search: Search, verifier: Verifier, slots: Iterable[Slot]
) -> _Sample:
    """Score random edits of `slots`, spread evenly over their places."""
    model = verifier.model
    by_place: dict[Place, list[Slot]] = defaultdict(list)
    for slot in slots:
        by_place[slot.field, slot.start].append(slot)
    places = search.random.sample(list(by_place.values()), len(by_place))
    budget = EDITS_TRIED_ON_A_SMALL_MODEL if Runtime.of(model).is_small else EDITS_TRIED
    in_turn = zip_longest(*(_shuffled(search, each, budget) for each in places))
    candidates: list[Candidate] = []
    for move in (move for moves in in_turn for move in moves if move):
        if len(candidates) < budget and (candidate := search.space.build([move])):
            candidates.append(candidate)
    method = _ScoreAll(candidates)
    search.max_edits, search.max_queries = 1, None
    work.progress = lambda: {"queries": len(method.scores), "of": len(candidates)}
    work.run_in_steps(model, (driver := Driver(search, verifier)).run(method))
    has_a_break, (_, strongest) = driver.best is not None, driver.strongest
    if search.screen.decoding_is_costly and strongest.moves and not has_a_break:
        has_a_break = verifier.confirm(strongest.input) is not None  # None has been decoded yet.
    return _Sample(method.scores, has_a_break)


def _shuffled(search: Search, slots: list[Slot], most: int) -> list[Edit]:
    moves = [(slot, choice) for slot in slots for choice in range(len(slot.replacements))]
    return [slot.edit(n) for slot, n in search.random.sample(moves, min(most, len(moves)))]


def heat_map(served: ServedModel, work: Work, asked: RowRequest) -> dict[str, Any]:
    search, verifier = started = _started(served, work, asked)
    scores, has_a_break = _scored_sample(work, search, verifier, search.space.slots)
    if has_rewrites(search.space.rules):
        return _worst(work, started, asked.row, scores, _whole)
    clean = search.clean_objective
    whole_way = max([-clean, 1e-9, *(score.objective - clean for score in scores.values())])
    harms: dict[Place, list[float]] = defaultdict(list)
    for candidate, score in scores.items():
        name, start, end, _ = candidate.moves[0]
        harm = 1.0 if score.broken else max(score.objective - clean, 0) / whole_way
        last = len(search.space.original.field(name)) - 1
        for offset in range(min(start, last), max(end, min(start, last) + 1)):
            harms[name, offset].append(harm)
    texts = {name: search.space.original.field(name) for name in search.space.fields}
    return {"tried": len(scores), "has_a_break": has_a_break, "fields": _coloured(texts, harms)}


def _words(text: str) -> Iterator[range]:
    """Yield the span of each word, with the space after it."""
    starts = [0, *(word.run_start for word in find_words(text)[1:]), len(text)]
    return (range(start, end) for start, end in pairwise(starts) if start < end)


def _coloured(texts: dict[str, str], harms: dict[Place, list[float]]) -> list[dict[str, Any]]:
    """Grade each word and character against the most fragile. None means that none was tried."""

    def mean(name: str, offsets: Iterable[int]) -> float | None:
        own = [harm for offset in offsets for harm in harms.get((name, offset), ())]
        return fmean(own) if own else None

    def level(harm: float | None, worst: float) -> int | None:
        return None if harm is None else round(LEVELS * math.sqrt(harm / (worst or 1)))

    words = {(name, word): mean(name, word) for name in texts for word in _words(texts[name])}
    worst_word = max((harm or 0 for harm in words.values()), default=0)
    worst_character = max(map(fmean, harms.values()), default=0)

    def shown(name: str, word: range) -> dict[str, Any]:
        characters = [
            {
                "text": visible(texts[name][at]).replace(" ", "\u2423"),
                "start": at,
                "level": level(mean(name, [at]), worst_character),
            }
            for at in word
        ]
        return {
            "text": visible(texts[name][word.start : word.stop].strip()),
            "start": word.start,
            "end": word.stop,
            "level": level(words[name, word], worst_word),
            "characters": characters,
        }

    return [
        {"name": name, "words": [shown(name, word) for word in _words(text)]}
        for name, text in texts.items()
    ]


def worst_edits(served: ServedModel, work: Work, asked: SpanRequest) -> dict[str, Any]:
    search, verifier = started = _started(served, work, asked)
    space = search.space
    if has_rewrites(space.rules):
        raise InputError("These edits belong to no one word. Reload the page.")
    slots = [slot for slot in space.slots if _touches(slot, asked, space.original.fields)]
    sample = _scored_sample(work, search, verifier, slots)
    return _worst(work, started, asked.row, sample.scores, _around)


def _worst(
    work: Work,
    started: Started,
    row: Row,
    scores: Mapping[Candidate, Score],
    show: Callable[[Input, Candidate], list[Piece]],
) -> dict[str, Any]:
    """List the worst of some edits. Each of them has been verified."""
    space, verifier, model = started.search.space, started.verifier, started.verifier.model
    ranked = sorted(scores, key=lambda each: (not scores[each].broken, -scores[each].objective))
    worst = list({each.input: each for each in ranked}.values())[:EDITS_LISTED]
    edits = []
    for candidate in (worst[number] for number in space.within_limits(worst)):
        work.pause()
        verdict = verifier.confirm(candidate.input)
        answer = shortened(verdict.crash) if verdict and verdict.crash else ""
        if reply := (verdict.reply if verdict else model.reply(candidate.input)):
            answer = answer_text(reply.output, reply.top, stored_value(reply.value))
        edits.append(
            {
                "pieces": show(space.original, candidate),
                "breaks": verdict is not None,
                "flagged": bool(reply and reply.flagged),
                "answer": answer,
                "row": row_after(row, candidate.input),
            }
        )
    edits.sort(key=lambda each: not each["breaks"])
    return {"tried": len(scores), "edits": edits}


def _touches(slot: Slot, asked: SpanRequest, fields: Mapping[str, str]) -> bool:
    """Say whether a slot is in the span. An insertion at the end belongs to the last character."""
    start = min(slot.start, len(fields[slot.field]) - 1)
    overlaps = start < asked.end and asked.start < max(slot.end, start + 1)
    return slot.field == asked.field and overlaps


def _whole(original: Input, candidate: Candidate) -> list[Piece]:
    """Show each field that a rewrite changes."""
    source = candidate.input.source if isinstance(candidate.input, Rewritten) else original
    shown: list[Piece] = []
    for name in dict.fromkeys(edit.field for edit in candidate.edits):
        caption = "\n" * bool(shown) + ("" if name == MAIN_FIELD else f"{visible(name)}: ")
        shown += [Piece("same", caption), *pieces(source.field(name), candidate.edits, name)]
    return shown


def _around(original: Input, candidate: Candidate) -> list[Piece]:
    """Show the edit within the words that it touches."""
    edit = candidate.edits[0]
    text = original.field(edit.field)
    own = [word for word in _words(text) if word.start <= max(edit.end - 1, edit.start)]
    start = max(word.start for word in own if word.start <= edit.start)
    end = max(len(text[: own[-1].stop].rstrip()), edit.end)
    moved = edit._replace(start=edit.start - start, end=edit.end - start)
    return pieces(text[start:end], [moved], edit.field)
