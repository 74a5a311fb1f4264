"""Naming an optional part of the package, in a message that asks for it."""


def the_extra(name: str) -> str:
    """It never names `seqfool[...]` alone, which a package index may give to another project."""
    return (
        f"the {name} extra: pip install '.[{name}]' in a clone of seqfool, or install your wheel "
        f"or git URL again with [{name}]"
    )
