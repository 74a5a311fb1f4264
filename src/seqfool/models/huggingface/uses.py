"""The uses that only a Hugging Face model has."""

from seqfool.models.huggingface.prompted import as_prompted
from seqfool.models.huggingface.zero_shot import as_zero_shot

USES = [as_zero_shot, as_prompted]
