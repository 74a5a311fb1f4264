from seqfool.edits.languages import ENGLISH as ENGLISH
