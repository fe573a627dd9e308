"""Who may reach the HTTP server: its address, its token and its names."""

import os
import re
import socket
from collections.abc import Sequence
from ipaddress import ip_address

from rulewood.errors import RulewoodError

MIN_TOKEN_LENGTH = 16
_MAKE_A_TOKEN = "Make one with: openssl rand -hex 32"
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_NAME = re.compile(r"[\w.-]+|\[[0-9a-f:.]+\]", re.ASCII | re.IGNORECASE)


def take_token() -> str | None:
    """The token, removed from the environment so that workers do not inherit it."""
    token = os.environ.pop("RULEWOOD_TOKEN", None)
    if token is None:
        return None
    # A token read from a file often ends in a line break, which no header can carry.
    token = token.strip()
    if len(token) < MIN_TOKEN_LENGTH or not re.fullmatch(r"[!-~]+", token):
        raise RulewoodError(
            f"RULEWOOD_TOKEN must be at least {MIN_TOKEN_LENGTH} ASCII characters, without spaces. {_MAKE_A_TOKEN}"
        )
    return token


def host_names(host: str, extra: Sequence[str]) -> list[str]:
    """The names by which clients may call a server on `host`. Each of `extra` may be a list with commas."""
    names = [name for listed in extra for name in listed.replace(",", " ").split()]
    for name in names:
        if not _NAME.fullmatch(name):
            raise RulewoodError(
                f"{name!r} is not a host name. Give it without a scheme, port or wildcard, such as 'rulewood'."
            )
    # Browsers can reach loopback through the addresses that stand for every interface.
    own = [] if host in ("0.0.0.0", "::") else [f"[{host}]" if ":" in host else host]
    return [*_LOOPBACK_NAMES, *own, *names]


def listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    try:
        # IPv4 first, since every client tries it for `localhost`.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not has_token and not ip_address(address[0]).is_loopback:
            raise RulewoodError(
                f"Other machines could reach {host}, so RULEWOOD_TOKEN must be set. {_MAKE_A_TOKEN}"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise RulewoodError(
            f"Cannot listen on {host!r}, port {port}: {error}. Check --host and --port."
        ) from error
    # Connections inherit this. Without it, each answer waits for the client's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
