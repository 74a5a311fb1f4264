"""Each task's model, rows and checker. Nothing in this package imports seqfool."""
