"""What turns texts into vectors."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from seqfool.core.errors import JobError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Reply
from seqfool.models.backends.tensors import no_answer
from seqfool.models.batching import run_in_batches
from seqfool.tasks.ranking import Retrieval

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.encoder import EncoderNetwork

Role = Literal["query", "document", "sentence"]
"""A sentence is one side of a pair whose similarity is wanted."""
CHARACTERS_A_TOKEN = 4
LONGEST_USUAL_WINDOW = 512
DISTANCES = {"euclidean": 2.0, "manhattan": 1.0}


def no_use(name: str) -> str:
    return (
        f"{name} is an embedding model, which gives no answer by itself. Give --corpus with the "
        "documents to search, or a pair for each text to get their similarity."
    )


class Embedder(Model):
    """An embedding model as it is loaded. Retrieval and similarity are its uses."""

    task = Retrieval()
    similarity = "cosine"
    """Or "dot", "euclidean" or "manhattan". A distance is negated, so higher is always nearer."""
    assumption = ""
    """What was assumed about the model, if anything, for the reading."""
    module: nn.Module | None = None
    network: "EncoderNetwork | None" = None
    """Its tokens and their embeddings, if it has gradients."""

    @abstractmethod
    def embed_batch(self, texts: list[str], role: Role) -> Tensor:
        """[text, width], from one pass."""

    def prompt_for(self, role: Role) -> str:
        return ""

    def forced_vector(self, ids: Sequence[int], vectors: Tensor, role: Role) -> Tensor:
        """A text's differentiable vector [1, width], from the embeddings of its tokens."""
        raise NotImplementedError

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        raise JobError(no_use(self.name))

    def embed(self, texts: list[str], role: Role) -> Tensor:
        """One batch of vectors, ready for `compare`."""
        with torch.no_grad():
            vectors = self.embed_batch(texts, role)
        if not vectors.isfinite().all():
            raise no_answer(self.name)
        return self.ready(vectors)

    def embed_documents(self, texts: Sequence[str]) -> Tensor:
        def length(text: str) -> int:
            if self.module is None:
                return 1
            return min(len(text) // CHARACTERS_A_TOKEN, LONGEST_USUAL_WINDOW)

        def run(batch: list[str]) -> list[Tensor]:
            return list(self.embed(batch, "document"))

        return torch.stack(run_in_batches(self, texts, run, length))

    def ready(self, vectors: Tensor) -> Tensor:
        vectors = vectors.float().cpu()
        return nn.functional.normalize(vectors, dim=1) if self.similarity == "cosine" else vectors

    def compare(self, queries: Tensor, documents: Tensor) -> Tensor:
        """[query, document]"""
        if self.similarity not in DISTANCES:
            return queries @ documents.T
        exactly = "donot_use_mm_for_euclid_dist"
        return -torch.cdist(queries, documents, DISTANCES[self.similarity], compute_mode=exactly)

    def text_keys(self, texts: list[str], role: Role) -> list[Hashable]:
        """Equal only for texts that get the same vector."""
        if self.network is None:
            return list(texts)
        return list(self.network.whole_ids([self.prompt_for(role) + text for text in texts]))

    def lengths(self, texts: list[str], role: Role) -> list[int]:
        """In tokens, where those are known."""
        keys = self.text_keys(texts, role)
        return [len(key) if isinstance(key, tuple) else 1 for key in keys]

    def described(self, *roles: Role) -> str:
        """How two texts are compared. It completes "by"."""
        names = {"cosine": "cosine", "dot": "dot product"}
        measure = names.get(self.similarity, f"negated {self.similarity} distance")
        details = [f"{role} prompt {p!r}" for role in roles if (p := self.prompt_for(role))]
        listed = "; ".join(filter(None, [self.assumption, *details]))
        return f"the {measure} of their embeddings" + (f" ({listed})" if listed else "")
