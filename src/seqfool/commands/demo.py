"""`demo` shows one break, and then both classic experiments on the bundled models, offline."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Unpack

from rich.text import Text

from seqfool.commands.attack.drawing import KINDS, Data, figure_from
from seqfool.commands.console import Console, command
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Result, original_input
from seqfool.models.loading import load
from seqfool.options.config import with_options
from seqfool.options.declaring import Option, picked
from seqfool.options.shared import CommandOptions, OnResult, SearchOptions
from seqfool.reporting.examples import example_rows
from seqfool.reporting.page import Code, Section, has_title, write_page
from seqfool.reporting.progress import Meter
from seqfool.reporting.terminal import (
    edited_lines,
    input_lines,
    labelled,
    print_lines,
    print_prose,
    print_result,
)
from seqfool.runs.loading import limited_threads
from seqfool.runs.outputs import REPORT_FILE, OutputFolder, pictures
from seqfool.search.attack import attack_examples
from seqfool.search.plan import Plan, make_plan

FOLDER = "seqfool-demo"
CONFIDENCE_ROWS = 3
TITLE = "Two classic attacks on text models"
WHAT_IT_DOES = "seqfool finds the smallest edit that breaks a text model, and measures a fix."
FIRST_MODEL, FIRST_TEXT = "spell-lstm", "Please send the money to my bank."
FIRST_ATTACK = SearchOptions(alphabet="human", max_edits=1)
NEXT = (
    Code("Try a sentence of your own", "sh", f'seqfool attack {FIRST_MODEL} "Type anything here."'),
    Code("Then test your own model", "sh", "seqfool audit MODEL --input rows.csv"),
)


class Scene(NamedTuple):
    title: str
    introduction: str
    attack: SearchOptions


class Experiment(NamedTuple):
    model: str
    text: str
    scenes: tuple[Scene, ...]
    """The figures come after the last scene, and show the first attack that succeeds."""
    samples: str
    """This bundled file holds the texts on which the methods are compared, with `compared`."""
    compared: SearchOptions


EXPERIMENTS = (
    Experiment(
        "ptb-lstm",
        "no it was n't",
        (
            Scene(
                "FGSM: one step uphill changes a word",
                "A language model turns each word into a vector, its embedding, and predicts the "
                "next word from those. The gradient tells which way to move a vector so that the "
                "prediction gets worse fastest. The fast gradient sign method (FGSM) takes one "
                "step that way, of size epsilon. Here the vector of \u201cwas\u201d moves along "
                "the gradient until another word is nearest, and the prediction changes.",
                SearchOptions(method="fgsm", position=2, max_edits=1),
            ),
            Scene(
                "The surprise: the classic step moves nothing",
                "On a picture, a tiny step makes a new picture. The classic experiment tried such "
                "a step on text, with an epsilon of 0.01. But words lie far apart, so the nearest "
                "word is still \u201cwas\u201d, and the text is as it was. The figures go back to "
                "the edit that worked, show how far its step had to go, and compare the methods "
                "at the second-to-last word.",
                SearchOptions(method="fgsm", position=2, max_edits=1, epsilon=0.01),
            ),
        ),
        "demo-contexts.txt",
        SearchOptions(position=-2),
    ),
    Experiment(
        "spell-lstm",
        "Spellin is difficult, whch is wyh you need to study everyday.",
        (
            Scene(
                "DeepFool: a typo that a spell corrector gets wrong",
                "Around each letter's vector lies a border, beyond which the corrector writes "
                "another letter. DeepFool guesses from the gradient where that border is, and "
                "steps across it. The classic experiment moved the \u201cs\u201d of the first "
                "\u201cis\u201d towards the four likeliest other letters. The nearest letter that "
                "makes no real word then takes its place.",
                SearchOptions(method="deepfool-top5", position=9, max_edits=1, edits="substitute"),
            ),
            Scene(
                "DeepFool as it was published",
                "The published method heads for the nearest border alone. The figures compare the "
                "methods on one substitution anywhere in the sentence.",
                SearchOptions(method="deepfool", position=9, max_edits=1, edits="substitute"),
            ),
        ),
        "demo-sentences.txt",
        SearchOptions(edits="substitute"),
    ),
)

Attempts = list[tuple[Result, Plan]]
Out = Annotated[Path, Option(f"The report's folder. Default: {FOLDER}.", "DIR", FOLDER)]


class DemoOptions(CommandOptions, total=False):
    on_result: OnResult


@command("out json")
def demo_command(*, out: Out, options: DemoOptions, console: Console) -> None:
    """Break a bundled model, run the two classic experiments, and write a report.

    Examples:
        seqfool demo
    """
    if not console.as_json:
        _print_first_screen(_first_break(options.get("device") or "auto"))
    scenes = (scene for each in EXPERIMENTS for scene in each.scenes)
    options["on_result"] = lambda result: console.show(result, partial(_print, next(scenes)))
    console.say(f"Report: {demo(out, **options)}")
    console.say(f"Next: {NEXT[0].text}")


def _print(scene: Scene, result: Result) -> None:
    print_prose(scene.title, "bold")
    print_result(result)


@cache
def _first_break(device: str) -> Result:
    model = load(FIRST_MODEL, device=device)
    with limited_threads(1):
        plan = _plan(FIRST_ATTACK, model)
        (result,) = attack_examples(model, [Example(0, FIRST_TEXT)], plan, 1, strict=True)
    return result


def _finding(result: Result) -> str:
    found = "one" if result.edits else "no"
    return f"Here it attacked a spell corrector, and found {found} typo that fools it."


def _print_first_screen(result: Result) -> None:
    original = original_input(result)
    print_prose(WHAT_IT_DOES, "bold")
    print_prose(f"{_finding(result)}\n")
    print_lines(*input_lines(original, result.edits), labelled("output", result.output or ""))
    if result.edits:
        edited = edited_lines(original, result.edits)[1:]
        print_lines(*edited, labelled("output", result.adversarial_output or ""))
    for code in NEXT:
        print_lines(Text(f"\n{code.caption}:"), Text(f"  {code.text}", "bold"))
    print_prose("\nThe two classic experiments follow.\n")


def _shown(result: Result, caption: str | None = None) -> list[dict[str, Any]]:
    return [row | {"number": "", "caption": caption} for row in example_rows([result])]


@with_options
def demo(out: str | os.PathLike[str] = FOLDER, **options: Unpack[DemoOptions]) -> Path:
    """Run both classic experiments on the bundled models, offline, and write a report.

    Args:
        out: The folder for the report and its figures.

    Returns:
        The path of the report.

    Example:
        >>> seqfool.demo("demo").name  # doctest: +SKIP
        'report.html'
    """
    folder = Path(out)
    figures = [f"{each.model}-{kind}" for each in EXPERIMENTS for kind in KINDS]
    output = OutputFolder(
        folder,
        "demo",
        [REPORT_FILE, *pictures("confidence", *figures)],
        recognises=lambda place: has_title(place / REPORT_FILE, TITLE),
    )
    models = [load(each.model, device=options["device"]) for each in EXPERIMENTS]
    with output, limited_threads(1), Meter("Demo", len(models) + 1, options["progress"]) as meter:
        attempts = list(map(partial(_attempt, options["on_result"]), EXPERIMENTS, models))
        meter.update(0, "comparing the methods")
        # The experiments share nothing, and PyTorch lets go of the interpreter while it computes.
        with ThreadPoolExecutor(len(models)) as threads:
            measured = list(threads.map(_measure, EXPERIMENTS, models, attempts))
        first = _first_break(options["device"])
        opening = Section("", _finding(first), WHAT_IT_DOES, code=NEXT)
        opening.headline = _shown(first, "What was typed, and what the corrector wrote")
        sections = [opening, *(section for own, _ in measured for section in own)]
        confidence = {m.name: rows for m, (_, rows) in zip(models, measured, strict=True)}
        meter.update(len(models), "drawing")
        both = figure_from({"kind": "confidence", "groups": confidence})
        sections.append(Section("Both experiments", figures=[both]))
        write_page(folder / REPORT_FILE, TITLE, sections, figures_beside=True)
    return folder / REPORT_FILE


def _plan(options: SearchOptions, model: Model) -> Plan:
    return make_plan(picked(SearchOptions, options), model)


def _attempt(on_result: OnResult, experiment: Experiment, model: Model) -> Attempts:
    attempts = []
    for plan in (_plan(each.attack, model) for each in experiment.scenes):
        (result,) = attack_examples(model, [Example(0, experiment.text)], plan, 1, strict=True)
        attempts.append((result, plan))
        if on_result:
            on_result(result)
    return attempts


def _measure(
    experiment: Experiment, model: Model, attempts: Attempts
) -> tuple[list[Section], list[Data]]:
    from seqfool.commands.attack import figures as measuring  # It needs PyTorch.

    shown, plan = next((each for each in attempts if each[0].edits), attempts[-1])
    lines = (files("seqfool") / "assets" / experiment.samples).read_text("utf-8").splitlines()
    samples = [Example(number, line) for number, line in enumerate(lines)]
    compared = _plan(experiment.compared, model)
    figures = [
        *measuring.figures_of(model, shown, plan),
        measuring.compare_methods(model, samples, compared, queries=[1]),
    ]
    on_samples = compared.changed(model, method=plan.name, max_edits=1)
    more = list(attack_examples(model, samples[:CONFIDENCE_ROWS], on_samples, 1))
    sections = [
        Section(scene.title, scene.introduction, headline=_shown(result))
        for scene, (result, _) in zip(experiment.scenes, attempts, strict=True)
    ]
    sections[-1].figures = [figure_from(each, f"{model.name}-") for each in figures]
    return sections, measuring.confidence_rows(model, [shown, *more], plan)
