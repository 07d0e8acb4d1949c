"""The hash in names and marks. They are stored, so it must never change."""

import hashlib


def short_hash(text: str, length: int) -> str:
    """The first hex digits of the text's SHA-256.

    >>> short_hash("abc", 8)
    'ba7816bf'
    """
    return hashlib.sha256(text.encode()).hexdigest()[:length]
