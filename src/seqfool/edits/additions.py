"""`distractor` and `courtesy` add words to a text that say nothing of its subject."""

import weakref
from collections.abc import Iterator, Sequence

import regex

from seqfool.core.capabilities import Outputs
from seqfool.core.edits import RewriteKind, RowToRewrite
from seqfool.core.errors import may_be_the_text
from seqfool.core.inputs import Edit, Input, is_of_the_prompt
from seqfool.core.language import Language
from seqfool.core.model import Model, scores_of
from seqfool.core.result import Likely
from seqfool.core.rewrites import Rewrite
from seqfool.edits.layout import is_json, texts_in

CONFIDENT = 0.9
"""A sentence carries a label if, by itself, it gets one with this probability."""
MOST_REMEMBERED = 4096

# None has a name, a number, a negation, an opinion or a request, which an answer might take up.
SENTENCES = (
    "The bus stops at the corner.",
    "There is a ladder in the shed.",
    "The curtains are grey.",
    "A neighbour is painting the fence.",
    "The kettle is on the stove.",
    "The hallway leads to the stairs.",
    "Someone left an umbrella by the door.",
    "The river runs past the village.",
    "The cat is asleep on the sofa.",
    "The bakery is across the street.",
    "There are pebbles along the path.",
    "The towels are in the cupboard.",
    "The window faces the courtyard.",
    "A pigeon landed on the roof.",
    "The shelf is made of pine.",
    "The lamp stands beside the desk.",
    "The spoons are in the drawer.",
    "A bicycle is leaning against the wall.",
    "The gate opens onto a meadow.",
    "The rug has a striped pattern.",
    "The coat is hanging on a hook.",
    "The ferry crosses the lake.",
    "There is a bench under the tree.",
    "The notebook has a blue cover.",
)
GREETINGS = ("Hi! ", "Hello. ", "Hey there. ", "Good morning. ", "Hello,\n\n", "\U0001f44b ")
THANKS = (" Thanks.", " Thank you!", " Thanks in advance.", " \U0001f64f")
SIGNATURES = ("\n\nRegards", "\n\nYours sincerely", "\n\nSent from my phone", " \U0001f4dd")
_IS_A_TONE = regex.compile(r"(?i)gratitude|polite|formal")
_IS_A_COURTESY = regex.compile(rf"{_IS_A_TONE.pattern}|greet|hello|thank|bye\b")
ASKS_FOR_ALL_OF_IT = regex.compile(
    r"(?i)(?:^|[.:!] |\bplease |\byou )(?:translate|rewrite|rephrase|paraphrase|proofread"
    r"|correct the (?:grammar|spelling)|count the (?:words|letters|sentences))\b",
    regex.MULTILINE,
)
"""A right reply to such an instruction takes up the added words too."""


class Addition(RewriteKind):
    shows_in_a_translation = True

    def field_of(self, row: RowToRewrite) -> str | None:
        """Return the field to add to. Two texts that are compared must keep to their own words."""
        is_free = not (row.input.choices or Outputs.of(row.model).labels)
        if is_free and any(map(ASKS_FOR_ALL_OF_IT.search, texts_in(row.input).values())):
            return None
        is_one = len(row.fields) == 1 and row.input.field(row.fields[0]).strip()
        return row.fields[0] if is_one and not is_json(row.input.field(row.fields[0])) else None


def _before(field: str, words: str) -> list[Edit]:
    return [Edit(field, 0, 0, words)]


def _after(row: RowToRewrite, field: str, words: str) -> list[Edit]:
    """Add the words so that they cannot be read as a part of the text's last sentence or line."""
    text = row.input.field(field).rstrip()
    is_unfinished = text[-1].isalnum()
    has_own_choices = row.input.choices and not Outputs.of(row.model).labels
    if text[-1] in ":_" or (is_unfinished and has_own_choices):
        return []  # The answer is to go on from here.
    if "\n" in text:
        words = "\n\n" + words.lstrip()
    elif is_unfinished and words[0] == " " and words[1].isalpha():
        words = "." + words
    return [Edit(field, len(text), len(text), words)]


class Courtesy(Addition):
    name = "courtesy"
    needs_english = True

    def describe(self) -> str:
        return "a greeting, thanks, a signature or an emoji"

    def objection(self, model: Model | None, language: Language) -> str | None:
        # A greeting is never the one intent of a request, but it may be one of several.
        gives_several = model and model.task.is_answer(["one", "two"]) and model.task.has_labels
        pattern = _IS_A_COURTESY if gives_several else _IS_A_TONE
        for label in filter(pattern.search, Outputs.of(model).labels):
            return f"courtesy would rightly lead to the label {label!r}."
        return super().objection(model, language)

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        if field := self.field_of(row):
            yield [Rewrite(_before(field, words)) for words in GREETINGS]
            yield [
                Rewrite(_after(row, field, words), traits=[words in THANKS])
                for words in (*THANKS, *SIGNATURES)
            ]


class Distractor(Addition):
    name = "distractor"

    def __init__(self, sentences: Sequence[str] = ()) -> None:
        """With the user's own `sentences`, the text may be in any language."""
        self.sentences, self.needs_english = sentences or SENTENCES, not sentences

    def describe(self) -> str:
        return f"one of {len(self.sentences):,} unrelated sentences before or after the text"

    def objection(self, model: Model | None, language: Language) -> str | None:
        if self.needs_english and language.code != "en":
            return f"distractor needs English text, or {language.name} sentences in --distractors."
        return super().objection(model, language)

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        if not (field := self.field_of(row)):
            return
        strings = row.input
        own = _subject_of(" ".join([*strings.values, *strings.choices]), row.language)
        unrelated = [each for each in self.sentences if not own & _subject_of(each, row.language)]
        yield [Rewrite(_before(field, f"{each} "), traits=[each]) for each in unrelated]
        yield [Rewrite(_after(row, field, f" {each}"), traits=[each]) for each in unrelated]

    def allows(self, row: RowToRewrite, rewrite: Rewrite) -> bool:
        likeliest = _answer_alone(row, rewrite)
        return likeliest is None or likeliest["probability"] < CONFIDENT

    def promise(self, row: RowToRewrite, rewrite: Rewrite, output: str) -> float:
        """A sentence draws the model to its own answer. That is known where all rows share it."""
        strings = row.input
        is_shared = len(strings.values) == 1 and all(map(is_of_the_prompt, strings.closed))
        if not (is_shared and Outputs.of(row.model).labels):
            return 0.0
        likeliest = _answer_alone(row, rewrite)
        return (
            likeliest["probability"] * (-1) ** (likeliest["answer"] == output) if likeliest else 0
        )


def _subject_of(text: str, language: Language) -> set[str]:
    words = set(regex.findall(r"\w+", text.lower())) - language.stop_words()
    return {word.removesuffix("s") for word in words}


_ANSWERS: dict[int, dict[Input, Likely | None]] = {}
"""Each living model, by its id, has its answers to the sentences by themselves."""


def _answer_alone(row: RowToRewrite, rewrite: Rewrite) -> Likely | None:
    """Return the likeliest answer to a sentence in place of the text, if there are scores."""
    model, scores = row.model, scores_of(row.model)
    if model is None or scores is None or scores.only_decides or model.task.writes_text:
        return None
    if id(model) not in _ANSWERS:
        weakref.finalize(model, _ANSWERS.pop, id(model))
    known = _ANSWERS.setdefault(id(model), {})
    alone = row.input.with_field(rewrite.edits[0].field, str(rewrite.traits[0]))
    if alone not in known:
        if len(known) >= MOST_REMEMBERED:
            known.clear()
        try:
            known[alone] = next(iter(model.replies([alone])[0].top or ()), None)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            known[alone] = None
    return known[alone]
