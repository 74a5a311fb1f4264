"""The `cleaner` function."""

from seqfool.defences.pipeline import CleanText
from seqfool.defences.standalone import TextCleaner
from seqfool.options.shared import Defences, GivenLanguage


def cleaner(
    defence: Defences = "context",
    *,
    learn: CleanText = None,
    language: GivenLanguage = None,
    device: str = "auto",
) -> TextCleaner:
    """A defence by itself, to put before a model in your own code.

    Args:
        defence: "context", "unicode", "dictionary" or "spell-lstm", or a list of them in the
            order in which text passes through.
        learn: Clean text of yours, whose names and jargon "context" then knows: a file, or rows.
        language: That of the text, as for `attack`. Default: English.
        device: Where the masked model of "context" runs.

    Returns:
        A function from a text to the mended text, or from a list of texts to a list. A model
        that reads its output answers as it does behind `defence=` with the same settings.

    Example:
        >>> clean = seqfool.cleaner("context:model=none", learn=["Kubelet runs the pods."])
        >>> clean(["a wonderfl film", "restart Kubelte"])
        ['a wonderful film', 'restart Kubelet']
    """
    return TextCleaner(defence, learn, language, device)
