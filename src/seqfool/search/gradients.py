"""Answering a request for gradients."""

import torch

from seqfool.core.capabilities import Gradients
from seqfool.core.replies import Answer
from seqfool.search.protocol import Gradient, GradientResult


@torch.inference_mode(False)
@torch.enable_grad()
def take_gradient(model: Gradients, answer: Answer, request: Gradient) -> GradientResult:
    """The gradients of `request.measure` by the input's embeddings, with `answer` forced.

    The `.grad` of the model's weights is left as it was.
    """
    tokens = model.tokenise(request.input)
    vectors = model.vectors(tokens.ids)
    if request.fade:
        vectors = vectors + request.fade * model.towards_average(tokens)
    vectors = (vectors if request.offset is None else vectors + request.offset).requires_grad_()
    values = request.measure(model.forced_logits(tokens, vectors, answer))
    # Filled in place: for a long text, each copy of this takes hundreds of megabytes.
    gradients = vectors.new_empty(len(values), *vectors.shape)
    for number, value in enumerate(values):
        gradients[number] = torch.autograd.grad(
            value, vectors, retain_graph=True, materialize_grads=True
        )[0]
    return GradientResult(values.detach().cpu(), gradients.nan_to_num_(), tokens, model)
