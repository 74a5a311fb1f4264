"""`REWRITE_KINDS` is the table of the built-in kinds of edit that are not typos."""

from collections.abc import Callable

from seqfool.core.edits import EditKind
from seqfool.edits.additions import Courtesy, Distractor
from seqfool.edits.formats import Format
from seqfool.edits.names import Names
from seqfool.edits.numbers import Numbers
from seqfool.edits.orders import ExampleOrder, OptionOrder
from seqfool.edits.rewording import Paraphrase, Synonym
from seqfool.edits.speech import Homophones, Speech
from seqfool.options.declaring import strings_in
from seqfool.options.rewrites import RewriteOptions

REWRITE_KINDS: dict[str, Callable[[RewriteOptions], EditKind]] = {
    "option_order": lambda _: OptionOrder(),
    "example_order": lambda _: ExampleOrder(),
    "format": lambda _: Format(),
    "names": lambda _: Names(),
    "numbers": lambda _: Numbers(),
    "distractor": lambda options: Distractor(strings_in(options["distractors"])),
    "courtesy": lambda _: Courtesy(),
    "speech": lambda _: Speech(),
    "homophones": lambda _: Homophones(),
    "paraphrase": Paraphrase.of,
    "synonym": lambda _: Synonym(),
}
"""Each name maps to what makes its kind from the options. It also becomes a line of the audit."""
