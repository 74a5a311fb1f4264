from seqfool.edits.constraints import MaxPerplexityRatio as MaxPerplexityRatio
from seqfool.edits.constraints import MinSimilarity as MinSimilarity
from seqfool.edits.constraints import Unflagged as Unflagged
