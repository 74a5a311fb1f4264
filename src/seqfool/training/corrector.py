"""Train the spell corrector on plain prose, with typos that are made as it goes."""

import hashlib
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from random import Random
from typing import Any

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss
from torch.optim import AdamW, Optimizer

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.edits.random_typos import TRAINING_MIX, WORD, add_typos, misspell
from seqfool.metrics.tasks import correction_rates
from seqfool.models.backends.bundled.corrector import Corrector
from seqfool.models.backends.bundled.networks import STOP, SYMBOLS, CharSeq2Seq, encode
from seqfool.models.backends.tensors import IGNORED, pad
from seqfool.training.trainer import Job

_PLAIN_PUNCTUATION = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2014": "--", "_": ""}
)
_CLITIC_OR_PUNCTUATION = re.compile(r"n't\b|(?<=\w)'(?:s|re|ve|ll|d|m)\b|[,.;:?!\"()]")
_FAMILIAR_COUNT = 3


def plain_ascii(text: str) -> str:
    """Return one line of printable ASCII, without accents, italics marks or line wrapping."""
    decomposed = unicodedata.normalize("NFKD", text.translate(_PLAIN_PUNCTUATION))
    return " ".join(re.sub(r"[^\s -~]", "", decomposed).split())


class _SpellingExamples:
    """Running text teaches context. Lists of words, with the rare ones favoured, teach spelling."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.counts = Counter(WORD.findall(text))
        self.words = list(self.counts)
        self.cumulative = list(accumulate(count**0.7 for count in self.counts.values()))

    def passage(self, length: int, random: Random) -> str:
        """Draw a run of whole words from the text, of at most `length` characters."""
        start = self.text.rfind(" ", 0, random.randrange(len(self.text))) + 1
        return _whole_words(self.text[start : start + length + 1], length)

    def draw(self, length: int, progress: float, random: Random) -> tuple[str, str]:
        """Draw a (misspelt, clean) pair.

        Typos are dense at first, to learn quickly. They thin out as `progress` nears 1, since a
        model that expects many typos changes words that were right.
        """
        density = min(1.0, (1 - progress) / 0.35)
        listed = random.random() < 0.15 + 0.3 * density
        if listed:
            words = random.choices(self.words, cum_weights=self.cumulative, k=length // 3 + 1)
            clean, rate = _whole_words(" ".join(words), length), 0.3 + 0.25 * density
        else:
            clean, rate = self.passage(length, random), 0.13 + 0.17 * density

        def maybe_misspell(found: re.Match[str]) -> str:
            word = found[0]
            rare = listed and self.counts[word] < _FAMILIAR_COUNT
            if rare or random.random() >= rate * (0.7 if len(word) < 4 else 1.15):
                return word
            typed = misspell(word, random, TRAINING_MIX)
            twice = len(word) > 5 and random.random() < 0.12
            return misspell(typed, random, TRAINING_MIX) if twice else typed

        clean = _restyle(clean, random)
        return WORD.sub(maybe_misspell, clean), clean


def _whole_words(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length + 1].rsplit(" ", 1)[0][:length]


def _restyle(text: str, random: Random) -> str:
    """At random, add what books lack and users type: spaced punctuation, one case, symbols."""
    if random.random() < 0.15:
        text = " ".join(_CLITIC_OR_PUNCTUATION.sub(r" \g<0> ", text).split())
    # Any word may open a sentence. Without this, a capital letter is taken to mean a name.
    text = " ".join(
        word.capitalize() if word.islower() and random.random() < (0.03 if place else 0.5) else word
        for place, word in enumerate(text.split(" "))
    )
    case = random.random()
    if case < 0.1:
        text = text.upper() if case < 0.015 else text.lower()
    if random.random() < 0.08:
        symbols = random.choice([string.digits, string.digits + string.punctuation + " "])
        words = text.split(" ")
        words[random.randrange(len(words))] = "".join(
            random.choices(symbols, k=random.randint(1, 6))
        )
        text = " ".join(words)
    return text


MOMENTUM = 0.95


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


class _Muon(Optimizer):
    """The Muon optimiser (Jordan et al. 2024) runs here in single precision.

    PyTorch's own works in bfloat16, which is very slow on a CPU without hardware for it.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                average = self.state[matrix].setdefault("average", torch.zeros_like(matrix))
                average.lerp_(matrix.grad, 1 - MOMENTUM)
                update = orthogonalise(matrix.grad.lerp(average, MOMENTUM))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                # Scaled to the size of an AdamW update, so that the two share a learning rate.
                matrix.add_(update, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


SIZES = {"embedding": 64, "encoder": 256, "decoder": 320, "attention": 64}
STEPS = 6000
CHARACTERS_A_STEP = 2400
LENGTHS = (8, 16, 24, 32, 40, 48, 48, 56, 56, 64, 64, 72, 72, 80)
MIN_CHARACTERS = 1000
VALIDATION_SHARE = 0.01
FINE_TUNING_RATE_SHARE = 0.25


class CorrectorJob(Job):
    kind = "corrector"
    network: CharSeq2Seq
    learning_rate = 3e-3

    def __init__(
        self, documents: list[str], steps: int | None, seed: int, device: torch.device
    ) -> None:
        texts = [plain_ascii(document) for document in documents]
        cuts = [int(len(text) * (1 - VALIDATION_SHARE)) for text in texts]
        training = " ".join(text[:cut] for text, cut in zip(texts, cuts, strict=True))
        held_out = " ".join(text[cut:] for text, cut in zip(texts, cuts, strict=True))
        self.examples = _SpellingExamples(training)
        if len(training) < MIN_CHARACTERS or not self.examples.words:
            raise InputError(
                f"Too little text to train on. Give at least {MIN_CHARACTERS} characters of "
                "words in Latin letters."
            )
        random, passages = Random(seed), _SpellingExamples(held_out)
        clean = [passages.passage(64, random) for _ in range(min(400, len(held_out)))]
        self.validation = [(add_typos(text, 0.15, random), text) for text in clean]
        self.steps, self.seed, self.device = steps or STEPS, seed, device
        self.data_fingerprint = hashlib.sha256(training.encode()).hexdigest()
        self.config = dict(SIZES)
        self.carried = {}
        torch.manual_seed(seed)
        self.network = CharSeq2Seq(**SIZES).to(device)

    def start_from(self, model: Model) -> None:
        """Carry on from a trained corrector's weights, more gently than from scratch."""
        if not isinstance(model, Corrector):
            raise InputError(
                f"{model.name} is not a corrector. Give --from one, such as spell-lstm."
            )
        self.network.load_state_dict(model.network.state_dict())
        self.learning_rate *= FINE_TUNING_RATE_SHARE
        self.data_fingerprint += model.fingerprint()

    def optimizers(self) -> list[Optimizer]:
        large = [p for p in self.network.parameters() if p.ndim == 2 and min(p.shape) > SYMBOLS]
        rest = [p for p in self.network.parameters() if all(p is not other for other in large)]
        return [
            _Muon(large, self.learning_rate, weight_decay=0.05),
            AdamW(rest, self.learning_rate, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
        ]

    def loss(self, step: int) -> Tensor:
        random = Random(f"{self.seed}/{step}")
        length = random.choice(LENGTHS)
        pairs = [
            self.examples.draw(length, step / self.steps, random)
            for _ in range(CHARACTERS_A_STEP // length)
        ]
        sources, lengths = pad([encode(typed) for typed, _ in pairs], STOP, self.device)
        targets, _ = pad([encode(clean) for _, clean in pairs], IGNORED, self.device)
        aligned, _ = pad([_source_places(*pair) for pair in pairs], IGNORED, self.device)
        memory = self.network.encode_source(self.network.source(sources), lengths)
        hidden = self.network.decoder_states(targets.clamp(min=STOP))
        logits, log_attention = self.network.attend(memory, hidden)
        # Two auxiliary losses: the decoder alone as a language model, and guided attention.
        return (
            cross_entropy(logits.flatten(0, 1), targets.flatten())
            + 0.1 * cross_entropy(self.network.next_symbol(hidden).flatten(0, 1), targets.flatten())
            + 0.1 * nll_loss(log_attention.flatten(0, 1), aligned.flatten())
        )

    def validate(self) -> dict[str, float]:
        typed, clean = zip(*self.validation, strict=True)
        decoded = self.network.decode(*pad([encode(text) for text in typed], STOP, self.device))
        rates = correction_rates(zip(typed, (output for output, _ in decoded), clean, strict=True))
        return {name: rate for name, rate in rates.items() if rate is not None}


def _source_places(typed: str, clean: str) -> list[int]:
    """Return, for each symbol of `clean`, the index in `typed` that attention should look at.

    Symbols inside a typo, and the one just after it, are IGNORED: attention is free there.
    """
    places = [IGNORED] * (len(clean) + 1)
    for block in Levenshtein.opcodes(typed + "\n", clean + "\n"):
        if block.tag == "equal":
            first = 1 if block.src_start > 0 else 0  # Any later block follows a typo.
            for offset in range(first, block.dest_end - block.dest_start):
                places[block.dest_start + offset] = block.src_start + offset
    return places
