from seqfool.edits.languages import BUILT_IN as BUILT_IN
