"""The public table and its plot are made from result files alone.

Each track is ranked by its proved score, which no weakness of a search can raise. A guard's flag is
no right answer, so guarded models have a table of their own and no rank.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from seqfool.commands.benchmark import protocol
from seqfool.commands.benchmark.protocol import TRACKS
from seqfool.commands.benchmark.record import Entry, Score, read_entry
from seqfool.core.errors import InputError
from seqfool.core.files import write_atomically
from seqfool.core.utils import counted
from seqfool.reporting import figures
from seqfool.reporting.marks import visible
from seqfool.reporting.terminal import print_table
from seqfool.reporting.wording import BRACKETS, Table

START, END = "<!-- seqfool leaderboard: start -->", "<!-- seqfool leaderboard: end -->"
PLOT_MARK = "<!-- seqfool leaderboard:"
"""The plot ends with this and the checksum of its tables, which shows whether it is stale."""
COLUMNS = {
    "clean": "Clean (exact)",
    "natural_typos": "Natural typos (sampled)",
    "every_swap": "Every swap (proved)",
    "worst_typo": "Worst typo (searched)",
}
GUARDED = (
    "On clean text and natural typos, a flagged answer is not counted as right. The worst cases "
    "count the rows that are right and unflagged when clean, and never silently wrong. That "
    "includes rows in which an edit is flagged, and a search may find only some of those."
)
_STYLES: dict[str, dict[str, Any]] = {
    "clean": {"marker": "|", "color": "black", "markersize": 12, "markeredgewidth": 1.5},
    "natural_typos": {"marker": "D", "color": figures.THIRD, "markersize": 4},
    "every_swap": {"marker": "o", "color": figures.BEFORE, "markersize": 7},
    "worst_typo": {"marker": "<", "color": figures.AFTER, "markersize": 6},
}


def _cell(score: Score) -> str:
    bound = "at least " * bool(score.undecided) if score.kind == "proved" else ""
    bound = "at most " if score.kind == "searched" and score.count else bound
    low, high = (round(100 * end) for end in score.interval)
    cell = f"{bound}{score.accuracy:.{int(score.kind == 'sampled')}%} ({low} to {high})"
    if score.flagged:
        share = f"{score.flagged / score.trials:.{int(score.kind == 'sampled')}%}"
        is_counted = score.kind in ("exact", "sampled")
        cell += f"; {share} flagged" if is_counted else f"; {share} or more flagged"
    if score.undecided:
        cell += f"; {counted(score.undecided, 'row')} undecided"
    return cell


def _scores(entry: Entry) -> list[Score]:
    return [getattr(entry.scores, name) for name in COLUMNS]


def _name(entry: Entry) -> str:
    return entry.model.name + " (zero-shot)" * entry.model.zero_shot


def _line(entry: Entry, start: str = "") -> list[str]:
    return [start + _name(entry), entry.defence or "none", *map(_cell, _scores(entry))]


def print_entry(record: Mapping[str, Any]) -> None:
    entry = Entry.model_validate(record)
    title = f"{TRACKS[entry.track].title}: {_name(entry)}"
    title += f" behind {entry.defence}" if entry.defence else ""
    rows = [
        [heading, _cell(score), f"{score.queries:,}"]
        for heading, score in zip(COLUMNS.values(), _scores(entry), strict=True)
    ]
    note = BRACKETS + f" {GUARDED}" * entry.may_flag
    print_table(Table(title, ["", "Accuracy", "Queries"], rows, note, text_columns=2))


def read_entries(paths: Iterable[Path]) -> list[Entry]:
    """Read files, and those in folders. Return them by track, with the best first."""
    files: dict[tuple[str, str, str | None], Path] = {}
    entries = []
    for path in paths:
        if not (found := sorted(path.glob("*.json")) if path.is_dir() else [path] * path.exists()):
            raise InputError(f"{path} holds no result. Give files that seqfool benchmark wrote.")
        for file in found:
            entry = read_entry(file)
            key = entry.track, entry.model.name, entry.defence
            if key not in files:
                entries.append(entry)
            if not files.setdefault(key, file).samefile(file):
                raise InputError(
                    f"{files[key]} and {file} would have one name in the table. Leave one out, "
                    "or repeat its command with another --name."
                )
    return sorted(entries, key=_place)


def _place(entry: Entry) -> tuple[int, int, int, str, str]:
    counts = -entry.scores.every_swap.count, -entry.scores.clean.count
    return list(TRACKS).index(entry.track), *counts, entry.model.name, entry.defence or ""


def _ranked(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Return each track's unguarded entries under its title."""
    return {
        f"{track.title}: {track.rows} rows of {track.source.title}": own
        for track in TRACKS.values()
        if (own := [each for each in entries if each.track == track.name and not each.may_flag])
    }


def _tables(entries: Sequence[Entry]) -> Iterator[Table]:
    header = ["Model", "Defence", *COLUMNS.values()]
    for title, own in _ranked(entries).items():
        yield Table(title, header, list(map(_line, own)), text_columns=2)
    if guarded := [
        _line(each, f"{TRACKS[each.track].title}, ") for each in entries if each.may_flag
    ]:
        yield Table("Behind the guard", header, guarded, GUARDED, text_columns=2)


def _escaped(text: str) -> str:
    """Write signs as character references, which are text in every dialect of Markdown."""
    signs = r"[^\w ,.;%()/+=-]|_|(?<=www)\."
    text = re.sub(signs, lambda found: f"&#{ord(found[0])};", visible(text), flags=re.IGNORECASE)
    return re.sub(r"(?<=\d) to (?=\d)", "&nbsp;to&nbsp;", text)  # An interval stays on one line.


def markdown(entries: Sequence[Entry]) -> str:
    blocks: list[str] = []
    for table in _tables(entries):
        aligned = ["---" if n < table.text_columns else "---:" for n in range(len(table.header))]
        rows = [table.header, aligned, *([*map(_escaped, row)] for row in table.rows)]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        blocks += filter(None, [f"### {table.title}", lines, table.note])
    return "\n\n".join(blocks)


def plot_mark(entries: Sequence[Entry]) -> str:
    return f"{PLOT_MARK} {protocol.checksum(markdown(entries))} -->\n"


def _draw(tracks: Mapping[str, Sequence[Entry]]) -> figures.Drawing:
    heights = [len(own) + 0.4 for own in tracks.values()]
    figure, only = figures.canvas(1.0 + 0.35 * len(tracks) + 0.26 * sum(heights))
    only.remove()
    axes = figure.subplots(len(tracks), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axis, (title, own) in zip(axes, tracks.items(), strict=True):
        places = range(len(own))
        ends = zip(*(each.scores.every_swap.interval for each in own), strict=True)
        band = axis.hlines(places, *ends, color=figures.BEFORE, alpha=0.25, linewidth=7)
        band.set_label("Its 95% interval")
        for name, heading in COLUMNS.items():
            accuracies = [getattr(each.scores, name).accuracy for each in own]
            axis.plot(accuracies, places, linestyle="", label=heading, **_STYLES[name])
        axis.set_yticks(places, list(map(_short_name, own)))
        axis.set(xlim=(-0.01, 1.01), ylim=(len(own) - 0.3, -0.7))
        axis.set_title(title, loc="left", fontweight="bold")
        axis.tick_params(axis="y", length=0)
        axis.grid(axis="x")
    axes[-1].set_xlabel("Accuracy")
    axes[-1].xaxis.set_major_formatter(figures.PERCENT)
    band, clean, natural, swap, worst = axes[0].get_legend_handles_labels()[0]
    figure.legend(handles=[clean, natural, swap, band, worst], loc="outside upper center", ncols=3)
    return figures.Drawing(figure, "", "")


def _short_name(entry: Entry) -> str:
    name = entry.model.name.rpartition("/")[2]
    # A long name tends to start with the architecture, and to end with the task.
    name = figures.label(name if len(name) <= 30 else f"{name[:11]}\u2026{name[-15:]}", 30)
    return f"{name} + {figures.label(entry.defence, 16)}" if entry.defence else name


def write_leaderboard(results: Iterable[Path], page: Path) -> Path | None:
    """Write the tables into a page. Return the plot beside it, unless every model is guarded."""
    if page.suffix.lower() != ".md":
        raise InputError("--out must name a Markdown page, such as leaderboard.md.")
    entries, plot = read_entries(results), page.with_suffix(".svg")
    text = page.read_bytes().decode(errors="surrogateescape") if page.exists() else ""
    before, _, rest = (text or f"# Leaderboard\n\n{BRACKETS}\n\n{START}{END}\n").partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise InputError(
            f"{page} has no place for the tables. Put the lines {START} and {END} in it, or "
            "choose another --out."
        )
    if plot.exists() and PLOT_MARK.encode() not in plot.read_bytes():
        raise InputError(f"{plot} is not this page's plot. Move it, or choose another --out.")
    blocks = [before + START, markdown(entries), END + after]
    if tracks := _ranked(entries):
        _, files = figures.Figure(plot.stem, partial(_draw, tracks)).render(["svg"])
        write_atomically(plot, files["svg"] + plot_mark(entries).encode())
        blocks.insert(1, f"![A plot of the tables below]({quote(plot.name)})")
    write_atomically(page, "\n\n".join(blocks).encode(errors="surrogateescape"))
    return plot if tracks else None
