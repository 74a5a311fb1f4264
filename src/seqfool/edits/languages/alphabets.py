from seqfool.edits.characters import alphabet_in as alphabet_in
from seqfool.edits.characters import own_twins as own_twins
