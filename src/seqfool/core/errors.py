"""The errors that seqfool raises on purpose. Each message names a cause and a remedy."""


class SeqfoolError(Exception):
    """A job could not be finished. The command exits with status 1."""


class InputError(SeqfoolError, ValueError):
    """The user's text, file, model or options cannot be used. The command exits with status 2."""


class JobError(InputError):
    """The whole job is at fault, and stops. Any other error spoils only its row."""


class OutputTypeError(JobError):
    """A model's output contradicts the way it is being read, so no verdict of the job holds."""


class BudgetError(JobError):
    """The cap on requests to a server is reached. What was found before it still holds."""


class NoAnswerError(SeqfoolError):
    """A model gave NaN or nothing for an input. If an edit caused it, the edit broke the model."""


def describe_error(error: BaseException) -> str:
    """Return an error's message, with its type unless it is one of seqfool's."""
    return str(error) if isinstance(error, SeqfoolError) else f"{type(error).__name__}: {error}"


def the_extra(name: str) -> str:
    """Say how to install an extra, never as `seqfool[...]`: an index may list another project."""
    return (
        f"the {name} extra: pip install '.[{name}]' in a clone of seqfool, or install your wheel "
        f"or git URL again with [{name}]"
    )
