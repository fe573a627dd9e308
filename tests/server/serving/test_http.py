"""`rulewood serve` as a sidecar: HTTP on loopback, its guards, its log, and how it stops."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from rulewood.errors import RulewoodError
from rulewood_server import health
from rulewood_server.serving import access

TOKEN = "a-token-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
HELLO = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    },
}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


@contextmanager
def started(folder, *options, **variables):
    command = [sys.executable, "-m", "rulewood_server", "serve", "--workspace", folder / "w", *options]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RULEWOOD_")}
    env = {**inherited, "RULEWOOD_DATA_DIR": str(folder), **variables}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def url_of(process):
    return re.search(r"serving (http://127\.0\.0\.1:\d+/mcp)", process.stderr.readline())[1]


def with_client(url, action, mode="auto", headers=BEARER):
    async def run():
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            return await action(client)

    return asyncio.run(run())


def stop(process):
    """The log, once the server and, where the system shows them, its workers have ended."""
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    workers = [pid for task in tasks for pid in task.read_text().split()]
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 0
    assert [pid for pid in workers if Path("/proc", pid).exists()] == []
    return process.stderr.read()


def slow_call(folder):
    (folder / "rows.csv").write_text("x,y\n" + "".join(f"{i},{int(i % 7 == 0)}\n" for i in range(5000)))
    return {"name": "add_model", "arguments": {"name": "m", "data": "rows.csv", "target": "y"}}


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sidecar")
    variables = {"RULEWOOD_ALLOWED_HOSTS": "rules,other", "RULEWOOD_HEALTH_FILE": str(folder / "health")}
    with started(folder, "--http", "--port", "0", RULEWOOD_TOKEN=TOKEN + "\n", **variables) as process:
        yield url_of(process), folder


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_with_the_token_is_served(sidecar, mode):
    result = with_client(sidecar[0], lambda client: client.call_tool("list_models", {}), mode)
    assert result.structured_content["models"] == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        ({"Authorization": f"Basic {TOKEN}"}, 401),
        ({"Authorization": "Bearer é".encode()}, 401),
        ({"Authorization": f"bearer {TOKEN}"}, 200),
        ({**BEARER, "Host": "rules:8000"}, 200),
        ({**BEARER, "Host": "other", "Origin": "https://other"}, 200),
        ({**BEARER, "Host": "rules.example:8000"}, 421),
        ({**BEARER, "Origin": "http://rules.example"}, 403),
        ({**BEARER, "Origin": "null"}, 403),
    ],
)
def test_token_host_and_origin_are_checked(sidecar, headers, status):
    headers = {"Accept": "application/json, text/event-stream", **headers}
    assert httpx2.post(sidecar[0], json=HELLO, headers=headers, trust_env=False).status_code == status


def test_health_needs_no_token_and_tells_nothing(sidecar, monkeypatch):
    answer = httpx2.get(sidecar[0].replace("/mcp", "/health"), trust_env=False)
    assert (answer.status_code, answer.text) == (200, "ok")
    assert set(answer.headers) == {"date", "content-length", "content-type"}
    monkeypatch.setenv("RULEWOOD_HEALTH_FILE", str(sidecar[1] / "health"))
    assert health.is_healthy()


@pytest.mark.parametrize("token", ["", " " * 40, "short", "long enough but with spaces", "é" * 40])
def test_a_weak_token_is_refused(token, monkeypatch):
    monkeypatch.setenv("RULEWOOD_TOKEN", token)
    with pytest.raises(RulewoodError, match="at least 16"):
        access.take_token()


@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::", "192.0.2.1"])
def test_only_loopback_goes_without_a_token(host, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It would have listened."))
    with pytest.raises(RulewoodError, match="RULEWOOD_TOKEN must be set"):
        access.listen(host, 0, has_token=False)


def test_listening_everywhere_allows_no_further_names():
    assert access.host_names("0.0.0.0", ["rules"]) == ["localhost", "127.0.0.1", "[::1]", "rules"]
    for name in ("*", "rules:8000", "http://rules"):
        with pytest.raises(RulewoodError, match="not a host name"):
            access.host_names("0.0.0.0", [name])


@posix
def test_http_logs_no_content_and_stops_in_mid_job(tmp_path):
    async def calls(client):
        assert (await client.call_tool("secret", {})).is_error
        assert (await client.call_tool("get_rules", {"secret": "secret"})).is_error
        with pytest.raises(Exception, match="secret"):
            await client.read_resource("rulewood://models/secret/schema")
        await client.call_tool(**slow_call(tmp_path))

    with started(tmp_path, "--http", "--port", "0", "--wait", "0") as process:
        url = url_of(process)
        httpx2.post(url + "?secret", json=HELLO, headers={"Host": "secret"}, trust_env=False)
        with_client(url, calls, headers={})
        log = stop(process)
    assert "secret" not in log and "rows.csv" not in log
    assert re.findall(r"call (\w+ \w+)", log) == ["unknown error", "get_rules error", "add_model running"]
    assert "refused 421" in log and "stopped by SIGTERM" in log


@posix
def test_stdio_stops_in_mid_job_with_its_input_open(tmp_path):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": slow_call(tmp_path)}
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    with started(tmp_path, "--wait", "0") as process:
        print(*map(json.dumps, [HELLO, ready, call]), sep="\n", file=process.stdin, flush=True)
        process.stdout.readline()
        assert json.loads(process.stdout.readline())["result"]["structuredContent"]["status"] == "running"
        assert "stopped by SIGTERM" in stop(process)


def test_faults_are_logged_by_place_alone():
    script = """if True:
        import logging, subprocess, sys, threading, warnings
        from rulewood_server.serving.logs import private_stderr
        with private_stderr():
            try:
                int("secret")
            except ValueError:
                logging.getLogger("library").exception("bad %s", "secret")
            warnings.warn("secret")
            subprocess.run([sys.executable, "-c", "import fractions; fractions.Fraction('secret')"])
        for thread in threading.enumerate()[1:]:
            thread.join()
    """
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert "secret" not in log
    assert "ValueError at <string>:6" in log and "fractions.py" in log
