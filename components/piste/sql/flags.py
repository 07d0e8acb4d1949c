"""The yes-or-no columns of SHOW and DESCRIBE."""


def is_true(shown: object) -> bool:
    """Whether a flag is set. Snowflake spells that in several ways, depending on the command.

    >>> [is_true(shown) for shown in ("true", "Y", True, "false", "N", None)]
    [True, True, True, False, False, False]
    """
    return str(shown).lower() in ("true", "y")
