"""What `run.json` holds: all that a run's verdicts rest on."""

from typing import Any, NotRequired, TypedDict


class ModelDescription(TypedDict):
    name: str
    task: str
    unit: str
    corrects_spelling: NotRequired[bool]
    fingerprint: str | None
    reading: NotRequired[str]
    doubt: NotRequired[str | None]
    is_cheap: NotRequired[bool]
    """Whether an audit found it quick enough to sweep."""


class InputDescription(TypedDict):
    rows: int
    fingerprint: str
    read_as: NotRequired[str | None]


class LanguageDescription(TypedDict):
    name: str
    letters: str
    slips_by_sound: bool


class Description(TypedDict):
    """The first release stored none of the fields that are not required."""

    format_version: int
    settings: dict[str, Any]
    model: ModelDescription
    input: InputDescription
    versions: dict[str, str]
    broken_when: NotRequired[str]
    loading: NotRequired[dict[str, Any]]
    """The options with which the model was loaded."""
    parts: NotRequired[dict[str, str]]
    """A fingerprint of each judge and calibration, and of each part of the user's own."""
    allowed_edits: NotRequired[str]
    language: NotRequired[LanguageDescription]
    """Missing for English."""
    language_doubt: NotRequired[str | None]
    """The warning, if the input is plainly in another language."""


def basis_of(description: Description) -> str:
    """How the output was read and what counted as broken, as far as the run stored it."""
    sentences = []
    if "reading" in description["model"]:
        sentences.append(f"The output is read as {description['model']['reading']}.")
    if "broken_when" in description:
        sentences.append(
            f"A row is broken when {description['broken_when']}, or when an edit makes the "
            "model raise or give no answer."
        )
    return " ".join(sentences)
