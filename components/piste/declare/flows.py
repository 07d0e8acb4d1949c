"""How a column's value reaches the result of an expression."""

from enum import IntEnum


class Flow(IntEnum):
    """On a way through several expressions, DECIDES counts if it is among them, and else the highest."""

    DECIDES = 0  # it does not, as in WHERE
    COPIED = 1
    PICKED = 2  # the result may be one of its values, whole, in any case and without spaces around it
    COMPUTED = 3
    COUNTED = 4  # the result only says how many there are
