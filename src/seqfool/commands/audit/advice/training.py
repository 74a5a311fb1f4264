"""The advice may learn from the rows of `--train`, but never from one on which it is judged."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.advice.record import TRAINING_FILE, Learning
from seqfool.commands.console import read_file
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_atomically
from seqfool.core.model import Model
from seqfool.data.reading import read
from seqfool.data.spool import Spool
from seqfool.options.declaring import picked
from seqfool.options.shared import TableOptions

PLACEHOLDER = "FILE"
_SPLITS_A_DEFENCE = re.compile(r",|:[A-Za-z]+=")


def read_training(options: AuditOptions, file: Mapping[str, object]) -> Spool | None:
    """Read `--train` as the input was read or, failing that, as its own layout suggests."""
    if (given := options["train"]) is None:
        return None
    if not options["advice_share"]:
        raise InputError("--train is for the advice, which --advice-share 0 turns off. Drop one.")
    try:
        if not isinstance(given, str | os.PathLike):
            return Spool(given)
        with suppress(InputError):
            return Spool(read_file(os.fspath(given), picked(TableOptions, file)))
        return Spool(Path(given))
    except InputError as error:
        raise InputError(f"Cannot read --train. {error}") from error


@dataclass(frozen=True)
class Training:
    rows: Sequence[Example]
    left_out: int
    path: Path
    """This file holds just those rows, and needs no option to be read."""
    lasting: Path | None
    """Commands name this. Where `path` is temporary it is the user's own file, if that will do."""

    @property
    def shown(self) -> str:
        return str(self.lasting or PLACEHOLDER)

    def record(self) -> Learning:
        return Learning(
            rows=len(self.rows),
            left_out=self.left_out,
            file=self.shown if self.lasting and self.rows else None,
            is_exact=self.lasting == self.path,
        )


@contextmanager
def training_apart_from(
    judged: Iterable[Example], given: Any, spool: Spool, model: Model, folder: Path | None
) -> Iterator[Training]:
    """Leave out the rows that hold the text of a judged row, and put the others in a file."""
    spool.fit_to(model)
    usable = [row for row in spool if row.problem is None and row.text.strip()]
    unseen = {_plain(row.text) for row in judged}
    rows = [row for row in usable if unseen.isdisjoint(map(_plain, _texts(row)))]
    left_out = len(usable) - len(rows)
    own = Path(given) if _holds_just(given, usable) else None
    if own and not left_out:
        yield Training(rows, left_out, own, own)
        return
    is_kept = folder is not None and not _SPLITS_A_DEFENCE.search(str(folder))
    with TemporaryDirectory() as temporary:
        path = Path(folder if folder and is_kept else temporary, TRAINING_FILE)
        if rows:
            write_atomically(path, "".join(map(_line, rows)).encode())
        yield Training(rows, left_out, path, path if is_kept else own)


def _plain(text: str) -> str:
    """Rows that differ only in case, spaces or punctuation count as the same."""
    return "".join(filter(str.isalnum, text.casefold())) or text


def _texts(row: Example) -> list[str]:
    """Words are learnt from every column, so an audited text may stand in none of them."""
    others = (each for each in (row.pair, *row.columns.values()) if each != row.label)
    return [row.text, *(each for each in others if isinstance(each, str))]


def _content(row: Example) -> dict[str, Any]:
    content = {"text": row.text, "pair": row.pair, "label": row.label}
    return {name: value for name, value in content.items() if value is not None}


def _line(row: Example) -> str:
    return json.dumps(_content(row)) + "\n"


def _holds_just(given: Any, rows: Sequence[Example]) -> bool:
    """Tell whether `learn=` and `harden` would find these very rows in the user's own file."""
    if not isinstance(given, str | os.PathLike) or _SPLITS_A_DEFENCE.search(os.fspath(given)):
        return False
    with suppress(InputError):
        if Path(given).exists():
            found = (row for row in read(Path(given)) if row.problem is None and row.text.strip())
            return list(map(_content, found)) == list(map(_content, rows))
    return False
