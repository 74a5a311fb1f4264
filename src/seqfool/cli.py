"""The `seqfool` command parses its arguments, runs one of `COMMANDS`, and explains any error."""

import importlib
import inspect
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from types import NoneType
from typing import Annotated, Any, get_args, is_typeddict

import typer
from typer.core import TyperCommand, TyperGroup

import seqfool
from seqfool.commands.console import Command, CommandFailedError, Console
from seqfool.core.cost import accounting
from seqfool.core.errors import InputError, SeqfoolError, describe_error
from seqfool.options.config import suggestion, with_config
from seqfool.options.declaring import Option, checked, declared_in, flag
from seqfool.options.shared import SECTIONS

COMMANDS = {
    "demo": ("commands.demo", "Run two classic attacks on the bundled models."),
    "examples": ("commands.examples", "Copy the manual's example files into this folder."),
    "audit": ("commands.audit", "Find whether typos break a model, and which defence helps."),
    "attack": ("commands.attack", "Find the smallest edit that changes a model's answer."),
    "serve": ("web", "Open a local page in which to type and watch a model break."),
    "quality": ("commands.quality", "Judge whether adversarial examples keep their meaning."),
    "transfer": ("commands.transfer", "Replay adversarial examples on other models."),
    "harden": ("commands.harden", "Fine-tune a copy of a model against edits."),
    "augment": ("commands.augment", "Write copies of a data set with human typos."),
    "detect": ("commands.detect", "Flag text that looks tampered with."),
    "certify": ("commands.certify", "Prove that no edit within a radius changes the answer."),
    "predict": ("commands.predict", "Show a model's answer."),
    "evaluate": ("commands.evaluate", "Measure a model on rows as they are, or replay test cases."),
    "train": ("commands.train", "Train a language model, a spell corrector or a classifier."),
    "continuous": ("commands.continuous", "Measure FGSM and DeepFool steps in embedding space."),
    "report": ("commands.report", "Write one report from saved runs, and compare them."),
    "export": ("commands.export", "Write a run's results as CSV, or its breaks as test cases."),
    "benchmark": ("commands.benchmark", "Measure a model for the public table."),
    "leaderboard": ("commands.benchmark", "Make the public table from such results."),
}
"""Each command has a module that defines `NAME_command`, and a line in `seqfool --help`.

Only the module of the command that runs is imported.
"""

JSON = Option("Print JSON Lines, and nothing else.", default=False, type=bool)
KEYWORD = inspect.Parameter.KEYWORD_ONLY


class _LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}. {suggestion(cmd_name, COMMANDS) or ''}")
        module = importlib.import_module(f"seqfool.{COMMANDS[cmd_name][0]}")
        return _build(cmd_name, getattr(module, f"{cmd_name}_command"))

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


app = typer.Typer(
    cls=_LazyCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog="`seqfool COMMAND --help` shows a command's main options, with examples.",
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"seqfool {seqfool.__version__}")
        raise typer.Exit


@app.callback()
def _seqfool(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find the smallest edit that breaks a text model. Start with demo, serve or audit."""


class _TwoHelps(TyperCommand):
    """`--help` shows the main options, and `--help-all` shows every one, by section."""

    main_options: Sequence[str]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*map(_spelling, filter(_is_argument, self.params)), "[OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        description, _, examples = (self.help or "").partition("\n\nExamples:\n")
        self.format_usage(ctx, formatter)
        formatter.write_paragraph()
        formatter.write_text(description)
        formatter.write(f"\nExamples:\n{examples.replace('    ', '  ')}\n")
        options: dict[Any, Any] = {p.name: p for p in self.params if not _is_argument(p)}
        del options["help_all"]
        arguments: list[Any] = [*filter(_is_argument, self.params)]
        sections = {"Arguments": arguments, "Options": []}
        shows_all = ctx.meta.get("help_all")
        for name in list(options) if shows_all else self.main_options:
            heading = shows_all and options[name].rich_help_panel
            sections.setdefault(heading or "Options", []).append(options.pop(name))
        for heading in [*(each for each in sections if each not in SECTIONS), *SECTIONS]:
            if members := sections.get(heading):
                with formatter.section(heading):
                    formatter.write_dl([(_spelling(p), p.help) for p in members], col_max=20)
        if options:
            formatter.write(f"\n`{ctx.command_path} --help-all` shows all of its options.\n")


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _spelling(parameter: Any) -> str:
    flags = [] if _is_argument(parameter) else parameter.opts + parameter.secondary_opts
    return f"{', '.join(flags)} {parameter.metavar or ''}".strip()


def _print_all_help(ctx: typer.Context, asked: bool) -> None:
    if asked:
        ctx.meta["help_all"] = True
        print(ctx.get_help())
        raise typer.Exit


HELP_ALL = inspect.Parameter(
    "help_all",
    KEYWORD,
    default=False,
    annotation=Annotated[bool, typer.Option("--help-all", callback=_print_all_help, is_eager=True)],
)


def _build(name: str, command: Command) -> Any:
    """Make a Typer command, with a flag for each option of the groups that `command` takes."""
    parameters = inspect.signature(command.run).parameters.values()
    groups = {each.name: each.annotation for each in parameters if is_typeddict(each.annotation)}
    own = [each for each in parameters if each.name not in (*groups, "console")]
    declared = {
        name: each
        for group in groups.values()
        for name, each in declared_in(group).items()
        if not each.python_only
    }

    def run(**given: Any) -> None:
        arguments = {each.name: given.pop(each.name) for each in own}
        given = {name: value for name, value in given.items() if value != []}
        # A TEXT on the command line takes the place of the file's input.
        values = with_config(declared, given, ["input"] if arguments.get("text") else [])
        for name, each in declared.items():
            if each.required and name not in values:
                raise InputError(f"{flag(name)} is missing. {each.help}")
        values["progress"] = True
        arguments |= {name: checked(group, values) for name, group in groups.items()}
        console = Console("json" in values, sys.stdout, values.get("out"))
        try:
            # Whatever a model prints must not spoil the JSON.
            with redirect_stdout(sys.stderr if console.as_json else sys.stdout), accounting():
                command.run(**arguments, console=console)
        except SystemExit as stopped:
            if isinstance(stopped.__context__, BrokenPipeError):  # Rich exits after `| head`.
                sys.exit(1)
            raise SeqfoolError(
                f"The model's code called sys.exit({stopped.code!r}), so nothing was tested. "
                "Remove that call."
            ) from stopped

    flags = declared | {"json": JSON}
    shown = [*map(_own_parameter, own), *map(_flag_parameter, flags, flags.values()), HELP_ALL]
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in shown}
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name, cls=_TwoHelps, help=inspect.getdoc(command.run))(run)
    built: Any = typer.main.get_command(single)
    built.main_options = command.main_options
    return built


def _own_parameter(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    make: Any = typer.Option if parameter.kind is KEYWORD else typer.Argument
    details = make(help=option.help, metavar=option.metavar)
    default = None if NoneType in get_args(kind) else option.default or parameter.empty
    return parameter.replace(kind=KEYWORD, default=default, annotation=Annotated[kind, details])


def _flag_parameter(name: str, option: Option) -> inspect.Parameter:
    spellings = option.flags or (flag(name),)
    if option.scalar is bool and option.default is not False:
        spellings = (f"{flag(name)}/{flag(f'no_{name}')}",)
    details = typer.Option(
        *spellings, help=option.help, rich_help_panel=option.section, metavar=option.metavar
    )
    kind: Any = list[str] if option.repeatable else option.scalar
    # None shows that the flag was not given, so that --config may set it.
    return inspect.Parameter(
        name, KEYWORD, default=None, annotation=Annotated[kind | None, details]
    )


class _StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        Console.say(f"Warning: {record.getMessage()}" if is_warning else record.getMessage())


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("seqfool"), _StandardErrorHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(_repeat_to(sys.argv[1:] if arguments is None else arguments), prog_name="seqfool")
    except CommandFailedError as failure:
        Console.say(str(failure))
        sys.exit(1)
    except Exception as error:
        if os.environ.get("SEQFOOL_DEBUG"):
            raise
        Console.say(f"Error: {_explain(error)}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        log.removeHandler(handler)


def _repeat_to(arguments: Sequence[str]) -> list[str]:
    """Rewrite `transfer --to A B` as `--to A --to B`, since Typer's options take one value each."""
    rewritten: list[str] = []
    for argument in arguments:
        follows_one = rewritten[-2:-1] == ["--to"] or "".join(rewritten[-1:]).startswith("--to=")
        if arguments[0] == "transfer" and follows_one and not argument.startswith("-"):
            rewritten.append("--to")
        rewritten.append(argument)
    return rewritten


def _explain(error: Exception) -> str:
    if isinstance(error, SeqfoolError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{place}. Put that right, then repeat the command."
    return f"{describe_error(error)}\nSet SEQFOOL_DEBUG=1 to see where it arose."
