"""Serves MCP as streamable HTTP."""

import hmac
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rulewood_server import health
from rulewood_server.runtime.service import Service
from rulewood_server.serving.lifetime import serving
from rulewood_server.serving.logs import log
from rulewood_server.serving.server import RulewoodServer

_REFUSALS = {
    401: "missing or wrong token",
    403: "unknown Origin; see --allowed-host",
    413: "request too large",
    421: "unknown Host; see --allowed-host",
}


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to `serving`: uvicorn would wait for calls that may mine for minutes."""
        yield


def serve_http(service: Service, listener: socket.socket, names: Sequence[str], token: str | None) -> None:
    host, port = listener.getsockname()[:2]
    health.announce((host, port))
    with serving(service):
        app = RulewoodServer(service).streamable_http_app(transport_security=_security(names))
        config = uvicorn.Config(_guarded(app, token), log_config=None, access_log=False, server_header=False)
        log.info("serving http://%s:%d/mcp", f"[{host}]" if ":" in host else host, port)
        service.warm()
        _Server(config).run([listener])


def _security(names: Sequence[str]) -> TransportSecuritySettings:
    # Any port, since a published port or a proxy changes it.
    hosts = [name + port for name in names for port in ("", ":*")]
    origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts]
    return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)


def _guarded(app: ASGIApp, token: str | None) -> ASGIApp:
    """Answer health checks, ask everything else for the token, and log refusals."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def logged(message: Message) -> None:
            if reason := _REFUSALS.get(message.get("status", 0)):
                log.warning("refused %d: %s", message["status"], reason)
            await send(message)

        answer = app
        if scope["type"] != "lifespan":
            if scope["path"] == health.PATH:
                answer = PlainTextResponse("ok")
            elif token is not None and not _carries(Headers(scope=scope), token):
                answer = PlainTextResponse(
                    "Send the header 'Authorization: Bearer TOKEN'.", 401, {"WWW-Authenticate": "Bearer"}
                )
        await answer(scope, receive, logged)

    return guarded


def _carries(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())
