from seqfool.edits.languages import Mended as Mended
from seqfool.edits.languages import sound_slips as sound_slips
from seqfool.edits.languages import ways_to_read as ways_to_read
