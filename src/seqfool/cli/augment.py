"""The `augment` command."""

import seqfool
from seqfool.cli.flags import AsJson
from seqfool.cli.inputs import rows_of
from seqfool.cli.output import printer
from seqfool.options.augment import AugmentOptions
from seqfool.options.files import FileOptions


def augment(*, options: AugmentOptions, file: FileOptions, as_json: AsJson = False) -> None:
    """Write copies of a data set with people's typos in a share of the words."""
    with printer(as_json) as show:
        show(seqfool.augment(rows_of(file), **options))
