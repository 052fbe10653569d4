"""Tokens, which prove their holder to a cluster and the cluster to its holder."""

import base64
import re
import zlib
from dataclasses import dataclass, field

from covey.errors import CoveyError

FINGERPRINT_SIZE = 20
_SECRET_END = FINGERPRINT_SIZE + 24
_CHECKSUM_SIZE = 4


@dataclass(frozen=True)
class Token:
    kind: str
    authority: bytes
    """The start of the SHA-256 of the cluster's root certificate."""
    secret: bytes = field(repr=False)
    addresses: list[str]


def parse_token(text: str) -> Token:
    match = re.fullmatch(r"(covey-(?:user|task|join)-)(.*)", text.strip(), re.DOTALL)
    if not match:
        raise CoveyError("that is not a covey token; `covey token create` makes one", "unauthenticated")
    kind, encoded = match.groups()
    try:
        data = base64.urlsafe_b64decode(encoded + "==")
    except ValueError:
        data = b""
    body, checksum = data[:-_CHECKSUM_SIZE], int.from_bytes(data[-_CHECKSUM_SIZE:], "big")
    # The decoder skips stray characters, so only encoding again shows them.
    is_canonical = base64.urlsafe_b64encode(data).decode().rstrip("=") == encoded
    if not is_canonical or len(body) < _SECRET_END or zlib.crc32(body) != checksum:
        raise CoveyError("the token is cut short or mistyped; copy it again", "unauthenticated")
    addresses = body[_SECRET_END:].decode()
    return Token(
        kind, body[:FINGERPRINT_SIZE], body[FINGERPRINT_SIZE:_SECRET_END], addresses.split(",") if addresses else []
    )
