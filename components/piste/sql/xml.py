"""SQL that takes an XML element apart. Names ignore case, so XMLGET does not serve."""

from .quoting import literal

FILE_FORMAT = "TYPE = XML DISABLE_AUTO_CONVERT = TRUE"


def name_of(element: str) -> str:
    """NULL for what is no element, such as the text between two."""
    return f"AS_VARCHAR(GET({element}, '@'))"


def content(element: str) -> str:
    """An array of its texts and elements."""
    return f"TO_ARRAY(GET({element}, '$'))"


def children(element: str, name: str) -> str:
    return f"FILTER({content(element)}, PISTE_NODE -> UPPER({name_of('PISTE_NODE')}) = UPPER({literal(name)}))"


def has_children(element: str) -> str:
    return f"ARRAY_SIZE(FILTER({content(element)}, PISTE_NODE -> {name_of('PISTE_NODE')} IS NOT NULL)) > 0"


def attribute(element: str, name: str) -> str:
    return f"GET_IGNORE_CASE({element}, {literal('@' + name)})::VARCHAR"


def text(element: str) -> str:
    return f"NULLIF(ARRAY_TO_STRING({content(element)}, ''), '')"
