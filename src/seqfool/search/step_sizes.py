"""The least FGSM and DeepFool steps of one embedding that change the answer."""

from typing import TypedDict

import torch
from torch import Tensor

from seqfool.search.continuous import TokenStudy


class StepSizes(TypedDict, total=False):
    """The fields are described in docs/attacks.md. A row in error has only the first three."""

    id: int
    text: str
    error: str | None
    output: str
    token: str
    offset: int
    fgsm: float | None
    fgsm_epsilon: float | None
    fgsm_sign: float | None
    fgsm_sign_epsilon: float | None
    deepfool: float | None
    deepfool_gradients: int
    cosine: float | None
    nearest: float | None


def step_sizes(study: TokenStudy) -> StepSizes:
    raw, sign = study.gradient, study.gradient.sign()
    raw_epsilon, sign_epsilon = study.epsilon_that_flips(raw), study.epsilon_that_flips(sign)
    step = study.deepfool_step()
    return StepSizes(
        output=study.screen.clean.output,
        token=study.text,
        offset=study.offset,
        fgsm=_length(raw_epsilon, raw),
        fgsm_epsilon=raw_epsilon,
        fgsm_sign=_length(sign_epsilon, sign),
        fgsm_sign_epsilon=sign_epsilon,
        deepfool=None if step is None else float(step.norm()),
        deepfool_gradients=study.backward_passes,
        cosine=None if step is None else _cosine(step, raw),
        nearest=study.nearest_distance(),
    )


def _length(epsilon: float | None, direction: Tensor) -> float | None:
    return None if epsilon is None else epsilon * float(direction.norm())


def _cosine(step: Tensor, gradient: Tensor) -> float:
    # A tiny gradient is scaled up first, or the library's own guard against zero would swamp it.
    return float(torch.cosine_similarity(step, gradient / gradient.norm().clamp(min=1e-30), dim=0))
