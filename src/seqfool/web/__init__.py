"""The live page of `seqfool serve`."""
