"""Training the spell corrector on plain text, with typos made as it goes."""

import hashlib
from random import Random

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss
from torch.optim import AdamW, Optimizer

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.edits.typos import add_typos
from seqfool.metrics.spelling import correction_rates
from seqfool.models.char_seq2seq import STOP, SYMBOLS, CharSeq2Seq, encode
from seqfool.models.corrector import Corrector
from seqfool.models.tensors import IGNORED, pad
from seqfool.training.muon import Muon
from seqfool.training.spelling_examples import SpellingExamples, plain_ascii
from seqfool.training.trainer import Job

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
        self.examples = SpellingExamples(training)
        if len(training) < MIN_CHARACTERS or not self.examples.words:
            raise InputError(
                f"Too little text to train on. Give at least {MIN_CHARACTERS} characters of "
                "words in Latin letters."
            )
        random, passages = Random(seed), SpellingExamples(held_out)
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
            Muon(large, self.learning_rate, weight_decay=0.05),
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
        memory = self.network.remember(self.network.source(sources), lengths)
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
    """For each symbol of `clean`, the index in `typed` that attention should look at.

    Symbols inside a typo, and the one just after it, are IGNORED: attention is free there.
    """
    places = [IGNORED] * (len(clean) + 1)
    for block in Levenshtein.opcodes(typed + "\n", clean + "\n"):
        if block.tag == "equal":
            first = 1 if block.src_start > 0 else 0  # Any later block follows a typo.
            for offset in range(first, block.dest_end - block.dest_start):
                places[block.dest_start + offset] = block.src_start + offset
    return places
