"""Text files as editors save them."""

import json


def encoding_of(content: bytes) -> str:
    """UTF-8, 16 or 32, by the byte order mark or the zeros in the first four bytes. UTF-8 keeps its mark."""
    return json.detect_encoding(content).removesuffix("-sig")
