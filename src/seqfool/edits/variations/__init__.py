"""Everyday variations: ways to write a text that leave its words as they are."""

from seqfool.edits.variations import contractions, look_alikes, styles, writing
from seqfool.edits.variations.variation import Variation

VARIATIONS = {
    each.name: each
    for each in (
        Variation("case", "letter case", writing.letter_case, styles.lower, styles.upper),
        Variation(
            "punctuation", "dropped or doubled punctuation", writing.punctuation, styles.first
        ),
        Variation("quotes", "curly quotes and dashes", writing.quotes_and_dashes, styles.first),
        Variation("accents", "stripped accents", writing.stripped_accents, styles.first),
        Variation("forms", "other Unicode forms", writing.unicode_forms, styles.decomposed),
        Variation("spaces", "extra or missing spaces", writing.spaces),
        Variation("contractions", "contractions", contractions.both_ways, styles.first),
        Variation("ocr", "OCR confusions", look_alikes.misread),
        Variation("confusables", "Unicode's look-alikes", look_alikes.confusables),
    )
}
