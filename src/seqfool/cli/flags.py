"""Turning the groups of options that a command takes into its flags."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, is_typeddict

import typer

from seqfool.core.errors import InputError, SeqfoolError
from seqfool.options.checks import flag
from seqfool.options.config import read_config, scalar_type
from seqfool.options.declaring import Declared, checked, declared_in

ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="ptb-lstm, spell-lstm, a folder, a Hugging Face name, or package.module:factory.",
    ),
]
Text = Annotated[
    str | None, typer.Argument(metavar="[TEXT]", help="One text, in place of --input.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines, and nothing else.")]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with a flag for each option of each parameter whose type is a group of them."""
    parameters = inspect.signature(command).parameters.values()
    groups = {each.name: each.annotation for each in parameters if is_typeddict(each.annotation)}
    own = [each for each in parameters if each.name not in groups]
    declared = {
        name: each
        for group in groups.values()
        for name, each in declared_in(group).items()
        if not each.option.python_only
    }

    def run(**given: Any) -> None:
        arguments = {each.name: given.pop(each.name) for each in own}
        values = {name: value for name, value in given.items() if value not in (None, [])}
        if config := values.pop("config", None):
            # A TEXT on the command line takes the place of the file's input.
            overridden = [*values, "input"] if arguments.get("text") else values
            values = read_config(config, declared, overridden) | values
        for name, each in declared.items():
            if each.required and name not in values:
                raise InputError(f"{flag(name)} is missing. {each.option.help}")
        values["progress"] = True
        try:
            command(**arguments, **{name: checked(group, values) for name, group in groups.items()})
        except SystemExit as stopped:
            raise SeqfoolError(
                f"The model's code called sys.exit({stopped.code!r}), so nothing was tested. "
                "Remove that call."
            ) from stopped

    flags = [_parameter(name, each) for name, each in declared.items()]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in own + flags}
    return run


def _parameter(name: str, declared: Declared) -> inspect.Parameter:
    option, kind = declared.option, scalar_type(declared)
    spellings = option.flags or (flag(name),)
    if kind is bool and option.default is not False:
        spellings = (f"{flag(name)}/{flag(f'no_{name}')}",)
    details = typer.Option(
        *spellings,
        help=option.help,
        rich_help_panel=option.panel,
        metavar=option.metavar,
        show_default=False,
    )
    value: Any = list[str] if option.repeatable else kind
    # None shows that the flag was not given, so that --config may set it.
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[value | None, details],
    )
