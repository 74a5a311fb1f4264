"""Which letters touch on a QWERTY keyboard."""

_ROWS = (("qwertyuiop", 0.0), ("asdfghjkl", 0.25), ("zxcvbnm", 0.75))
_PLACES = {
    key: (row, column + indent)
    for row, (keys, indent) in enumerate(_ROWS)
    for column, key in enumerate(keys)
}

NEIGHBOURING_KEYS: dict[str, str] = {
    key: "".join(
        other
        for other, (other_row, other_x) in _PLACES.items()
        if other != key and abs(other_row - row) <= 1 and abs(other_x - x) <= 1
    )
    for key, (row, x) in _PLACES.items()
}
