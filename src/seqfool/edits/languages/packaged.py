from seqfool.edits.languages import require_packages as require_packages
