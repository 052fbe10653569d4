"""Where a node is, and how to open a socket to it."""

import base64
import hashlib
import ipaddress
import os
import re
import socket
import ssl
import zlib
from pathlib import Path
from urllib.parse import urlsplit

from covey.errors import CoveyError

DEFAULT_PORT = 7420
SYSTEM_DIR = Path("/var/lib/covey")
_SOCKET_NAME = "covey.sock"
_DIAL_SECONDS = 5
_FINGERPRINT_SIZE, _SECRET_SIZE, _CHECKSUM_SIZE = 20, 24, 4


class Local:
    """The node of a data folder. Without a token it knows its client by the process's user."""

    def __init__(self, data_dir: Path, token: str) -> None:
        self.place, self.token = str(data_dir), token
        self._socket_path = str(data_dir.absolute() / _SOCKET_NAME)

    def dial(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._socket_path)
        except BaseException:
            connection.close()
            raise
        return connection


class Remote:
    """A node over TLS, which must prove to be of the token's cluster before anything is sent."""

    def __init__(self, address: str, token: str) -> None:
        self.place, self.token = address, token
        self._address = split_address(address)
        self._fingerprint = fingerprint_in(token)
        self._trust: ssl.SSLContext | None = None

    def dial(self) -> socket.socket:
        if self._trust is None:
            trust = _tls_context()
            trust.load_verify_locations(cadata=self._fetch_authority())
            self._trust = trust
        try:
            return self._handshake(self._trust)
        except ssl.SSLCertVerificationError as error:
            message = f"the node's certificate is refused (are the clocks right?): {error.verify_message}"
            raise CoveyError(message, "unauthenticated") from error

    def _fetch_authority(self) -> bytes:
        """Returns the certificate that the token names. Anyone can show it, so this proves nothing of the node."""
        unverified = _tls_context()
        unverified.verify_mode = ssl.CERT_NONE
        with self._handshake(unverified) as connection:
            authority = connection.get_unverified_chain()[-1]
        if hashlib.sha256(authority).digest()[:_FINGERPRINT_SIZE] != self._fingerprint:
            raise CoveyError("the token is for another cluster than the one that answered", "unauthenticated")
        return authority

    def _handshake(self, context: ssl.SSLContext) -> ssl.SSLSocket:
        with socket.create_connection(self._address, _DIAL_SECONDS) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return context.wrap_socket(plain)


def fingerprint_in(token: str) -> bytes:
    """Returns the start of the SHA-256 of the root certificate of the token's cluster."""
    match = re.fullmatch(r"covey-(?:user|task|join)-(.*)", token.strip(), re.DOTALL)
    if not match:
        raise CoveyError("that is not a covey token; `covey token create` makes one", "unauthenticated")
    try:
        data = base64.urlsafe_b64decode(match[1] + "==")
    except ValueError:
        data = b""
    body, checksum = data[:-_CHECKSUM_SIZE], int.from_bytes(data[-_CHECKSUM_SIZE:])
    # The decoder skips stray characters, so only encoding again shows them.
    is_canonical = base64.urlsafe_b64encode(data).decode().rstrip("=") == match[1]
    if not is_canonical or len(body) < _FINGERPRINT_SIZE + _SECRET_SIZE or zlib.crc32(body) != checksum:
        raise CoveyError("the token is cut short or mistyped; copy it again", "unauthenticated")
    return body[:_FINGERPRINT_SIZE]


def _tls_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False  # any node of the cluster will do, whatever its name
    return context


def split_address(address: str) -> tuple[str, int]:
    bare = address.removeprefix("https://").removesuffix("/")
    try:
        if bare.count(":") > 1 and not bare.startswith("["):
            return str(ipaddress.IPv6Address(bare)), DEFAULT_PORT
        parts = urlsplit("//" + bare)
        return parts.hostname or "localhost", parts.port or DEFAULT_PORT
    except ValueError as error:
        raise CoveyError(f"the address {address!r} is not HOST or HOST:PORT", "invalid") from error


def find_data_dir() -> Path:
    """Returns COVEY_DIR, the user's default folder, or else the system's."""
    if named := os.environ.get("COVEY_DIR"):
        return Path(named)
    if os.geteuid() == 0:
        return SYSTEM_DIR
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    own = state / "covey" / socket.gethostname()
    return next((folder for folder in (own, SYSTEM_DIR) if os.access(folder / _SOCKET_NAME, os.F_OK)), own)


def find_endpoint(data_dir: str | os.PathLike[str] | None, address: str | None, token: str | None) -> Local | Remote:
    if data_dir is not None and address is not None:
        raise ValueError("data_dir and address exclude each other")
    token = (token or os.environ.get("COVEY_TOKEN", "")).strip()
    if data_dir is not None:
        return Local(Path(data_dir), token)
    address = address or os.environ.get("COVEY_ADDR")
    if not address:
        return Local(find_data_dir(), token)
    if not token:
        message = "a node's address needs a token too, as in COVEY_TOKEN; `covey token create` on a node makes one"
        raise CoveyError(message, "unauthenticated")
    return Remote(address, token)
