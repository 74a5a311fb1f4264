"""The `certify` function."""

from pathlib import Path
from typing import Any, Unpack

from seqfool.core.certificate import Certificate
from seqfool.core.errors import InputError
from seqfool.data.spool import Inputs
from seqfool.jobs.certify import certify_by_deletion, certify_exactly
from seqfool.options.checks import flag
from seqfool.options.commands import CertifyOptions, DeletionOptions, ExactOptions
from seqfool.options.declaring import chosen
from seqfool.options.functions import with_options
from seqfool.runs.loading import spool_texts


@with_options
def certify(model: Any, inputs: Inputs, **options: Unpack[CertifyOptions]) -> list[Certificate]:
    """Prove that no edit within a radius changes the answer, or find one that does.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict for each row. `radius` is what was proved, `certified` whether that reaches the
        radius asked for, and `covers` says for which edits.

    Example:
        >>> def mood(text):
        ...     return "good" in text.split()
        >>> [each["certified"] for each in seqfool.certify(mood, ["good", "good and good"])]
        [False, True]
    """
    method = options["method"]
    for name in chosen(DeletionOptions if method == "exact" else ExactOptions, options):
        raise InputError(f"{flag(name)} is not for --method {method}. Leave it out.")
    examples = spool_texts(inputs, options)
    folder = None if options["out"] is None else Path(options["out"])
    if method == "exact":
        return certify_exactly(model, examples, folder, options)
    return certify_by_deletion(model, examples, folder, options)
