"""`benchmark` measures a model under one frozen protocol, and `leaderboard` tabulates the results.

Their options and command lines are here.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Required

import seqfool
from seqfool.commands.console import Console, ModelName, command
from seqfool.options import loading, shared
from seqfool.options.answers import AnswerPath
from seqfool.options.declaring import NotBlank, Option, section
from seqfool.options.requests import ServerOptions
from seqfool.options.shared import Defences, PathLike


@section(loading.MODEL)
class TestedOptions(ServerOptions, total=False):
    """These say how the model is called. No option can change the rows, edits or prompts."""

    defence: Annotated[
        Defences,
        Option(
            "Put a defence before the model, such as guard, context or dictionary.",
            repeatable=True,
            may_name_code=True,
        ),
    ]
    revision: Annotated[str | None, Option("The branch, tag or commit of a Hugging Face model.")]
    takes: Annotated[str | None, Option("What a function takes, as for attack.", "KIND")]
    returns: Annotated[str | None, Option("What a function returns, as for attack.", "KIND")]
    request_file: Annotated[
        PathLike | Mapping[str, Any] | None, Option("The JSON body for --url, with {text} in it.")
    ]
    answer_path: AnswerPath
    label_map: Annotated[
        str | Mapping[Any, Any] | None,
        Option("A classifier's own labels, as in negative=LABEL_0,positive=LABEL_2.", "MAP"),
    ]
    prefix: Annotated[str, Option("The text that an embedder needs before a query.", "TEXT", "")]


class BenchmarkOptions(shared.ConfigOptions, TestedOptions, shared.ComputeOptions, total=False):
    track: Required[
        Annotated[
            Literal["classification", "retrieval", "qa", "tagging", "prompted"],
            Option("classification, retrieval, qa, tagging or prompted."),
        ]
    ]
    data: Annotated[
        PathLike,
        Option("The track's data set, or a folder that holds it.", "PATH", default="data"),
    ]
    out: Required[
        Annotated[
            PathLike,
            Option("Write the result to this JSON file. Repeat the command to resume."),
        ]
    ]
    name: Annotated[NotBlank[str] | None, Option("The model's name in the table.")]
    same_model: shared.SameModel


@command("track data out defence name label_map base_url json")
def benchmark_command(model: ModelName, options: BenchmarkOptions, console: Console) -> None:
    """Measure a model for the public table. The rows, edits, budgets and prompts are fixed.

    Examples:
        seqfool benchmark my-reader --track qa --data xquad.en.json --out qa.json
        seqfool benchmark my-model --track tagging --defence guard --out guard.json
    """
    from seqfool.commands.benchmark.report import print_entry

    try:
        record = seqfool.benchmark(model, **options)
    except KeyboardInterrupt:
        console.say("Stopped. The work so far is kept: repeat the command to resume.")
        raise
    console.show(record, print_entry)
    console.say(f"Result: {options['out']}")


Results = Annotated[
    list[Path], Option("Files that benchmark wrote, or folders of them.", "RESULT...")
]
Page = Annotated[
    Path, Option("The Markdown page. In one that has the tables, only they are replaced.", "FILE")
]


@command("out json")
def leaderboard_command(results: Results, *, out: Page, console: Console) -> None:
    """Write the tables and the plot of some results of benchmark.

    Examples:
        seqfool leaderboard benchmarks/leaderboard --out docs/leaderboard.md
    """
    from seqfool.commands.benchmark.report import write_leaderboard

    plot = write_leaderboard(results, out)
    console.show({"page": str(out), "plot": plot and str(plot)})
