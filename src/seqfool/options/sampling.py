"""This option is for a model that may give one input several answers."""

from typing import Annotated, TypedDict

from annotated_types import Interval

from seqfool.options.declaring import Option

SAMPLES = 32
FEW_SAMPLES = 12
"""Where requests must be saved, this many are drawn."""

Samples = Annotated[
    Annotated[int, Interval(ge=3, le=1000)] | None,
    Option(
        "Replies to draw for each input, from a model that samples. Default, once it is seen to: "
        f"{SAMPLES}, or {FEW_SAMPLES} where requests must be saved.",
        "N",
    ),
]
"""Giving it says that the model samples. So does a temperature above 0, or a second answer to one
text, which starts the job again. A break must then beat the model's own noise by an exact test, and
nothing is proved. More samples find weaker breaks. Requests are saved in `evaluate`, in an audit of
a server, and for a server that was not asked to sample.
"""


class SamplingOptions(TypedDict, total=False):
    samples: Samples
