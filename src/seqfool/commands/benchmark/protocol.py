"""The protocol fixes the rows, edits, budgets, seed and prompts of the public table.

Any change here, or in the typos that these options stand for, needs a new `VERSION`, and every
result must then be measured again.

A track takes a range of its data set's rows, which leaves out those that seqfool's searches and
correctors were tuned on. Of the distinct, short texts there, it keeps the ones whose SHA-256 comes
first. The checksums are of the rows' content, so any format or longer copy of the data will do.
"""

import hashlib
import json
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from seqfool.core.errors import InputError
from seqfool.core.example import ENTITY_TYPES, Example
from seqfool.data.reading import read
from seqfool.edits.human_typos import HUMAN_KINDS
from seqfool.edits.languages import ENGLISH

VERSION = 1

EVERY_RUN: dict[str, Any] = {"seed": 0, "field": "text", "language": "en"}
DRAWS = 4
SAMPLED: dict[str, Any] = {"only": "natural_typos", "rate": 0.1}
"""The audit draws human typos for this share of the words, `DRAWS` times for each row."""
SWEPT: dict[str, Any] = {
    "method": "exhaustive",
    "unit": "char",
    "edits": "swap",
    "alphabet": "letters",
    "keep_ends": True,
    "max_edits": 1,
}
"""Every swap of two neighbouring letters inside a word is tried. No word list decides them."""
SEARCHED: dict[str, Any] = {
    "method": "guided",
    "effort": "medium",
    "unit": "char",
    "alphabet": "human",
    "max_edits": 1,
    "max_queries": 32,
}
"""A row that no swap breaks is then searched for one human typo."""

SHORTEST, LONGEST, LONGEST_PASSAGE = 30, 100, 650
SENTIMENTS = ("negative", "positive")
ZERO_SHOT: dict[str, Any] = {"choices": SENTIMENTS, "template": "This review is {choice}."}
"""An NLI model classifies by this hypothesis."""
PROMPTED: dict[str, Any] = {
    "template": (
        "Is the sentiment of this movie review positive or negative? Answer with one word.\n"
        "Review: {text}"
    ),
    "answer_pattern": "(?i)positive|negative",
    "max_new_tokens": 256,
}
"""A generator writes its reply, and the first of the two words in it is its answer."""


@dataclass(frozen=True)
class Source:
    title: str
    file: str
    address: str
    first: int
    end: int | None


SST2 = Source(
    "SST-2", "dev.tsv", "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip", first=200, end=436
)
XQUAD = Source(
    "XQuAD", "xquad.en.json", "https://github.com/google-deepmind/xquad", first=200, end=632
)
UNER = Source(
    "Universal NER",
    "en_ewt-ud-dev.iob2",
    # Its labels differ a little from commit to commit.
    "https://github.com/UniversalNER/UNER_English-EWT/tree/b04b3d0bbcd1211081a8268dac554bba5428f866",
    first=0,
    end=None,
)


@dataclass(frozen=True)
class Track:
    name: str
    title: str
    source: Source
    rows: int
    use: dict[str, Any]
    """The model is loaded with these options."""
    checksum: str
    typos: str
    """This is the checksum of the rows' human typos, which rest on other packages' word lists."""


_REVIEWS = ("69790f807bb641aa", "9776e606ce970dc4")
_FEWER_REVIEWS = ("90b37dbf5d1e59ad", "9ffec8abcaba17b1")
_QUERIES = ("e682081914ac9c77", "71036e05465c6f36")
_QUESTIONS = ("c18a9102d7be9ebf", "65aa5ebf0570e55b")
_SENTENCES = ("d3c6a86275d8bb0b", "46c384815eed7681")
TRACKS = {
    track.name: track
    for track in (
        Track("classification", "Classification", SST2, 100, {"task": "classification"}, *_REVIEWS),
        Track("retrieval", "Retrieval", XQUAD, 100, {"task": "retrieval", "top_k": 1}, *_QUERIES),
        Track("qa", "Question answering", XQUAD, 50, {"task": "qa"}, *_QUESTIONS),
        Track("tagging", "Tagging", UNER, 100, {"task": "tagging"}, *_SENTENCES),
        Track("prompted", "Prompted generation", SST2, 50, PROMPTED, *_FEWER_REVIEWS),
    )
}


def checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def digest() -> str:
    """Return the checksum of all that the protocol fixes."""
    tracks = [
        [each.name, each.rows, each.use, each.checksum, each.typos] for each in TRACKS.values()
    ]
    return checksum([VERSION, EVERY_RUN, DRAWS, SAMPLED, SWEPT, SEARCHED, ZERO_SHOT, tracks])


class Data(NamedTuple):
    rows: list[dict[str, Any]]
    corpus: list[str] | None = None


def data_of(track: Track, path: Path) -> Data:
    """Read a track's rows from a file, or from one in a folder. Refuse any other rows."""
    source, path = track.source, path.expanduser()
    remedy = f"Download {source.file} from {source.address}, and give it as --data."
    files = sorted(path.rglob(source.file)) if path.is_dir() else [path] * path.exists()
    problem = f"The {track.name} track needs {source.title}, and {path} has no {source.file}."
    for file in files:
        try:
            data = selected(track, file)
        except InputError as error:
            problem = f"{file} is not {source.title}: {error}"
            continue
        if checksum(data) != track.checksum:
            problem = f"{file} lacks the rows of {source.title} that the {track.name} track fixes."
        elif typos_checksum(data) != track.typos:
            raise InputError(
                f"This installation makes other typos than protocol {VERSION}, since its word "
                "lists differ. Install the versions in seqfool's constraints.txt."
            )
        else:
            return data
    raise InputError(f"{problem} {remedy}")


def selected(track: Track, file: Path) -> Data:
    with closing(read(file)) as reading:
        every = list(islice(reading, track.source.end))
    texts = {
        text: row
        for row in reversed(every[track.source.first :])
        if SHORTEST <= len(text := row.text.strip()) <= LONGEST and _suits(track, row)
    }
    chosen = sorted(texts, key=lambda text: hashlib.sha256(text.encode()).digest())[: track.rows]
    rows = [_content(track, texts[text]) for text in chosen]
    if track.name != "retrieval":
        return Data(rows)
    return Data(rows, list(dict.fromkeys(row.pair or "" for row in every)))


def _suits(track: Track, row: Example) -> bool:
    """Keep the passages that are cheap to read, and the sentences that have an entity."""
    if track.name == "qa":
        return len(row.pair or "") <= LONGEST_PASSAGE
    return track.name != "tagging" or bool(row.label)


def _content(track: Track, row: Example) -> dict[str, Any]:
    if track.name == "retrieval":
        return {"text": row.text.strip(), "pair": row.pair}
    if track.name == "qa":
        return {"text": row.text.strip(), "pair": row.pair, "label": row.label}
    if track.name == "tagging":
        return {"text": row.text, "label": row.label, ENTITY_TYPES: ["LOC", "ORG", "PER"]}
    return {"text": row.text.strip(), "label": str(row.label)}


def typos_checksum(data: Data) -> str:
    typos = (kind.likelihoods(row["text"], ENGLISH) for row in data.rows for kind in HUMAN_KINDS)
    return checksum(list(map(sorted, typos)))
