"""A model as a retriever, a ranker, or a measure of similarity."""

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.data.qrels import read_qrels
from seqfool.models.heads import NumberHead
from seqfool.models.load_options import LoadRequest
from seqfool.models.network import ClosedSetNetwork
from seqfool.models.ranking.corpus import read_corpus
from seqfool.models.ranking.cross_encoder import CrossEncoderRanker
from seqfool.models.ranking.embedder import Embedder, no_use
from seqfool.models.ranking.functions import FunctionRanker, PairScorer
from seqfool.models.ranking.ranker import nothing_can_break
from seqfool.models.ranking.retriever import Retriever
from seqfool.models.ranking.similarity import Similarity
from seqfool.tasks.documents import CANDIDATES
from seqfool.tasks.ranking import Ranking, Retrieval

_TASKS: dict[str | None, type[Ranking]] = {Ranking.name: Ranking, Retrieval.name: Retrieval}


def as_ranker(model: Model, request: LoadRequest) -> Model | None:
    if isinstance(model, Embedder):
        return _use_of_embeddings(model, request)
    if isinstance(model, PairScorer):
        return FunctionRanker(model, _task(model, request, Ranking))
    network = model.network if isinstance(model, NumberHead) else model
    if not isinstance(network, ClosedSetNetwork) or not _asks_for_ranking(request):
        return None
    if not (network.has_one_output and network.takes_pairs):
        return None
    return CrossEncoderRanker(network, _task(model, request, Ranking))


def _asks_for_ranking(request: LoadRequest) -> bool:
    if request.task is not None:
        return request.task_name in _TASKS
    return request.corpus is not None or request.top_k is not None or CANDIDATES in request.columns


def _use_of_embeddings(embedder: Embedder, request: LoadRequest) -> Model:
    if _asks_for_ranking(request):
        usual = Ranking if request.corpus is None else Retrieval
        return Retriever(embedder, _task(embedder, request, usual))
    request.allow_uses(f"the similarity that {embedder.name} gives")
    if request.columns and "pair" not in request.columns:
        raise InputError(no_use(embedder.name))
    return Similarity(embedder, job_has_pairs="pair" in request.columns)


def _task(model: Model, request: LoadRequest, usual: type[Ranking]) -> Ranking:
    request.allow_uses(model.name, "corpus", "qrels", "top_k")
    if request.qrels is not None and request.corpus is None:
        raise InputError("--qrels names documents by their ids. Give the documents with --corpus.")
    if request.corpus is None and request.columns and CANDIDATES not in request.columns:
        raise InputError(f"{model.name} has nothing to rank. Add --corpus, or a candidates column.")
    corpus = None if request.corpus is None else read_corpus(request.corpus)
    top_k = request.top_k or 1
    if corpus and len(corpus) <= top_k:
        raise InputError(nothing_can_break(len(corpus), top_k))
    qrels = None if request.qrels is None else read_qrels(request.qrels)
    return _TASKS.get(request.task_name, usual)(corpus, top_k, qrels)
