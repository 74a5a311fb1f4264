"""What an audit's attacker may do, in words."""

from seqfool.core.audited import AUDITED_EDITS
from seqfool.core.description import Description, basis_of


def threat_model(description: Description) -> str:
    model = description["model"]
    basis = basis_of(description)
    if constraints := description["settings"].get("constraints"):
        basis = f"Every edit must also be allowed by {' and '.join(constraints)}. {basis}"
    if description["settings"].get("protect") or description["settings"].get("protect_pattern"):
        basis = f"Protected words are left alone. {basis}"
    if field := description["settings"].get("field"):
        basis = f"Only the {field} is edited. {basis}"
    language, others = description.get("language"), "make real words or touch spaces"
    letters = language["letters"] if language else "a to z"
    non_word = f"a non-word in {language['name']}" if language else "a non-word"
    typo = f"inserts, deletes or replaces one letter ({letters}) of a word, or swaps two,"
    if language and language["slips_by_sound"]:
        typo = "replaces one character by another of the same sound, or one Latin letter,"
        others = "make real words, or drop, double or swap characters"
    typo += f" and leaves {non_word}"
    if model["unit"] == "word":
        others = "replace whole words"
    return (
        f"The attacker knows the model and may make up to {AUDITED_EDITS} edits to a text. A typo "
        f"{typo}. Edits of any kind may also {others}, which can change the right answer, so "
        f"they are counted apart. {basis}"
    )
