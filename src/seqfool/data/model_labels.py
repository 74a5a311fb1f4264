from seqfool.data.labels import with_one_label

__all__ = ["with_one_label"]
