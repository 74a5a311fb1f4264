"""What every gate of `--fail-under` shares: what was not tested counts against the model."""

from seqfool.core.phrases import counted

FOREIGN = "the text is not in the language whose edits were tried, which --language sets"
NOT_TESTED = "no row could be tested"
AT_RANDOM = "the model answers at random, so no figure can be trusted"
MISREAD = "the model's output may be misread, which could hide a break"


def counting(*, wrong: int = 0, untested: int = 0, errors: int = 0) -> str:
    """The clause that names the rows which fail a gate though no edit broke them."""
    against = []
    if wrong:
        against.append(f"{counted(wrong, 'row')} wrong on clean text")
    if untested:
        against.append(counted(untested, "untested row"))
    if errors:
        against.append(f"{counted(errors, 'row')} in error")
    return f", counting {' and '.join(against)} against it" if against else ""
