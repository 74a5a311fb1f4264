"""A goal and a constraint for the command line, as examples.own_parts:NAME."""


def shorter(clean, edited):
    return len(edited.output) < len(clean.output)


def same_length(original, edited):
    return len(edited) == len(original)
