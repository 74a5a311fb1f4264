"""Natural typos at a given rate, for controls and training."""

from collections.abc import Callable
from random import Random

from seqfool.core.edits import MAIN_FIELD, Edit, in_order
from seqfool.core.language import Language
from seqfool.edits.slips.allowed import allowed_slips, word_spans


def natural_typos(
    text: str,
    rate: float,
    random: Random,
    language: Language,
    field: str = MAIN_FIELD,
    allows: Callable[[Edit], bool] = lambda _edit: True,
) -> tuple[Edit, ...]:
    """One slip each, drawn by likelihood, in a share `rate` of the words. In reading order.

    Where a word can have no slip that `allows` accepts, another word takes its turn. So the
    share falls short only when no such word is left.
    """
    words = word_spans(text, language)
    # Rounded up or down at random, so that short texts have the same rate on average.
    wanted = int(rate * len(words) + random.random())
    edits: list[Edit] = []
    for start, end in random.sample(words, len(words)):
        if len(edits) == wanted:
            break
        offered = {
            edit: likelihood
            for slip, likelihood in allowed_slips(text[start:end], language).items()
            if allows(edit := Edit(field, start + slip.start, start + slip.end, slip.new))
        }
        if offered:
            edits += random.choices(list(offered), list(offered.values()))
    return in_order(edits)
