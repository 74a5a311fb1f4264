"""Exact certificates: what an exhaustive search proved."""

from seqfool.core.certificate import Certificate, uncertified
from seqfool.core.description import Description
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Result
from seqfool.options.declaring import flag

_UNITS = {"char": "character", "word": "word"}
_ALPHABETS = {
    "letters": "the letters a to z",
    "keyboard": "neighbouring keys",
    "ascii": "printable ASCII",
    "homoglyph": "look-alike letters",
    "invisible": "invisible characters",
}
_NARROWING = (
    "position field neighbours protect protect_pattern keep_stop_words within_words keep_ends "
    "one_per_word non_word"
).split()


def exact_covers(description: Description) -> str:
    settings = description["settings"]
    put_in = _ALPHABETS[settings["alphabet"]]
    if settings["unit"] == "word":
        put_in = "the words of --vocabulary" if settings["vocabulary"] else "the default vocabulary"
    narrowing = [
        flag(name) if value is True else f"{flag(name)} {value}"
        for name in _NARROWING
        if (value := settings[name]) not in (None, []) and value is not False
    ]
    puts_in = bool({"insert", "substitute"} & set(settings["edits"]))
    terms = [f", putting in {put_in}"] * puts_in + [f", under {each}" for each in narrowing]
    claim = f"a chrF of at least {settings['chrf']:g}" if settings["chrf"] else "the same answer"
    if least := settings.get("min_change"):
        claim = f"a number that moves by less than {least:g}"
    return (
        f"{description['model']['name']} gives {claim} for every string within the radius in "
        f"{_UNITS[settings['unit']]} edits that do not overlap ({', '.join(settings['edits'])})"
        f"{''.join(terms)}. Not covered: edits outside the "
        "model's window, on or beside its special tokens, or that spell one or leave the text "
        "blank."
    )


def exact_certificate(
    model: Model, example: Example, result: Result, radius: int, covers: str
) -> Certificate:
    """From the result of an exhaustive search of `example` up to `radius` edits."""
    if result.error or result.output is None:
        raise InputError(result.error)
    record = uncertified(example, "exact")
    record["output"], record["notes"], record["covers"] = result.output, result.notes, covers
    record["correct"] = model.is_right(result.output, example.label)
    record["untested"] = result.status == "untested"
    if result.status == "robust":
        record["radius"], record["certified"] = radius, True
    if result.distance:
        record["radius"] = result.distance - 1 if result.minimal else 0
        record["counterexample"] = {
            "text": result.adversarial,
            "pair": result.adversarial_pair,
            "output": result.adversarial_output,
            "edits": [edit._asdict() for edit in result.edits],
            "crash": result.crash,
        }
    return record
