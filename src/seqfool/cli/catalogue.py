"""The options that several commands share, each declared once."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, panel: str | None = None, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(
        *names, help=help, rich_help_panel=panel, metavar=metavar, show_default=False
    )


def _column(role: str) -> Any:
    return option(f"The {role} column: its name, its number from 1, or none.", "Input", "NAME")


class Catalogue:
    seed: Annotated[int, option("The source of all randomness. Default: 0.", None, "S")] = 0
    defence: Annotated[
        list[str] | None,
        option(
            "Put unicode, dictionary, spell-lstm or deletion before the model. "
            "Join several with commas.",
            None,
            "D",
        ),
    ] = None
    as_json: Annotated[
        bool, option("Print JSON Lines, and nothing else.", None, None, "--json")
    ] = False

    target: Annotated[
        str | None, option("The label or word that the model must give.", "Goal", "T")
    ] = None
    remove: Annotated[str | None, option("A word that must leave the output.", "Goal", "WORD")] = (
        None
    )
    chrf: Annotated[
        float | None,
        option(
            "The output's chrF must fall under this. Default: 50; any change for a corrector.",
            "Goal",
            "N",
        ),
    ] = None
    damage: Annotated[
        bool, option("A corrector must damage an untouched word.", "Goal", None, "--damage")
    ] = False
    continuation: Annotated[
        str | None, option("Raise the perplexity of this continuation.", "Goal", "TEXT")
    ] = None
    perplexity_ratio: Annotated[
        float | None, option("By how many times. Default: 2.", "Goal", "R")
    ] = None
    any_change: Annotated[
        bool, option("Any change in a sequence will do.", "Goal", None, "--any-change")
    ] = False

    unit: Annotated[
        str | None, option("char or word. Default: word for ptb-lstm, else char.", "Edits", "UNIT")
    ] = None
    edits: Annotated[
        str | None,
        option(
            "Any of substitute, insert, delete and swap, joined by commas. "
            "Default: all for characters, substitute for words.",
            "Edits",
            "KINDS",
        ),
    ] = None
    alphabet: Annotated[
        str | None,
        option("letters (the default), keyboard, ascii, homoglyph or invisible.", "Edits", "NAME"),
    ] = None
    position: Annotated[
        int | None, option("Only this unit, from 0, or from the end if negative.", "Edits", "N")
    ] = None
    field: Annotated[
        str | None, option("Edit only the text, or only the pair.", "Edits", "NAME")
    ] = None
    neighbours: Annotated[
        int | None, option("Substitute only the K nearest words.", "Edits", "K")
    ] = None
    vocabulary: Annotated[
        Path | None, option("The words that word edits may put in.", "Edits", "FILE")
    ] = None
    protect: Annotated[
        list[str] | None, option("Leave this word alone. Repeatable.", "Constraints", "WORD")
    ] = None
    protect_pattern: Annotated[
        list[str] | None,
        option("Leave what this matches alone. Repeatable.", "Constraints", "REGEX"),
    ] = None
    keep_stop_words: Annotated[
        bool, option("Leave stop words alone.", "Constraints", None, "--keep-stop-words")
    ] = False
    within_words: Annotated[
        bool,
        option(
            "Leave spaces, digits and punctuation alone.", "Constraints", None, "--within-words"
        ),
    ] = False
    keep_ends: Annotated[
        bool, option("Keep each word's first and last letter.", "Constraints", None, "--keep-ends")
    ] = False
    one_per_word: Annotated[
        bool, option("At most one edit a word.", "Constraints", None, "--one-per-word")
    ] = False
    non_word: Annotated[
        bool | None,
        option(
            "Allow only edits that make non-words. The default for a corrector.",
            "Constraints",
            None,
            "--non-word/--no-non-word",
        ),
    ] = None
    word_list: Annotated[
        Path | None, option("The real words, in place of the bundled list.", "Constraints", "FILE")
    ] = None
    masked_lm: Annotated[
        str | None,
        option(
            "Take the words to put in from this masked language model.", "Natural edits", "MODEL"
        ),
    ] = None
    min_similarity: Annotated[
        float | None,
        option("The least sentence similarity to the original, up to 1.", "Natural edits", "S"),
    ] = None
    max_perplexity_ratio: Annotated[
        float | None,
        option("The most that the text's perplexity may grow, in times.", "Natural edits", "R"),
    ] = None
    keep_negations: Annotated[
        bool | None,
        option(
            "Add or drop no negation. The default with any of the three above.",
            "Natural edits",
            None,
            "--keep-negations/--no-keep-negations",
        ),
    ] = None
    evade: Annotated[
        Path | None,
        option(
            "Stay under the threshold of this calibration from detect.", "Natural edits", "FILE"
        ),
    ] = None
    judge: Annotated[
        str | None,
        option("The language model that judges text. Default: distilgpt2.", "Judges", "MODEL"),
    ] = None
    encoder: Annotated[
        str | None,
        option(
            "The sentence encoder for similarity. Default: all-MiniLM-L6-v2.", "Judges", "MODEL"
        ),
    ] = None

    input_file: Annotated[
        Path | None,
        option("Text, CSV, TSV or JSON Lines; - is standard input.", "Input", "FILE", "--input"),
    ] = None
    pair: Annotated[str | None, option("A second sentence for TEXT.", "Input", "TEXT")] = None
    prefix: Annotated[
        str, option("Text put before each input, which no edit touches.", "Input", "TEXT")
    ] = ""
    limit: Annotated[int | None, option("Use only the first N rows.", "Input", "N")] = None
    text_column: Annotated[str | None, _column("text")] = None
    pair_column: Annotated[str | None, _column("pair")] = None
    label_column: Annotated[str | None, _column("label")] = None
    reference_column: Annotated[str | None, _column("reference")] = None
    target_column: Annotated[str | None, _column("target")] = None
    label_map: Annotated[
        str | None, option("Rename the file's labels, as in 0=NEGATIVE,1=POSITIVE.", "Input", "MAP")
    ] = None
    no_header: Annotated[
        bool, option("The table's first row is data.", "Input", None, "--no-header")
    ] = False
    format: Annotated[
        str | None, option("txt, csv, tsv or jsonl, if the name does not say.", "Input", "KIND")
    ] = None
    encoding: Annotated[
        str | None, option("The file's encoding, if detection fails.", "Input", "NAME")
    ] = None

    device: Annotated[str, option("auto (the default), cpu, cuda or mps.", "Compute", "NAME")] = (
        "auto"
    )
    workers: Annotated[int | None, option("Worker processes on this machine.", "Compute", "N")] = (
        None
    )
    scheduler: Annotated[
        str | None, option("A Dask scheduler to send the rows to.", "Compute", "ADDRESS")
    ] = None
    threads: Annotated[
        int | None,
        option(
            "Threads a process. Default: its share of the cores; 1 for a small model.",
            "Compute",
            "N",
        ),
    ] = None
    batch_size: Annotated[
        int | None, option("The most strings in one pass of the model.", "Compute", "N")
    ] = None
    pool: Annotated[
        int | None,
        option("Rows whose candidates share batches. Default: 1; 32 on a GPU.", "Compute", "N"),
    ] = None
