"""The proxy dials through `World`, which sends every address to a loopback server of the test's own."""

import asyncio
import os
import shutil
import socket
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cockpit.protocol.errors import UsageError
from cockpit.workspace.network import EgressProxy, HostRules, Permit
from cockpit.workspace.sandbox.proxy.hosts import canonical, is_public
from cockpit.workspace.sandbox.proxy.routes import Upstream, basic

PUBLIC = "93.184.215.14"


class Origin(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.seen.append((self.requestline, dict(self.headers)))

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"tunnelled")


class World:
    """The gate, the resolver and the connector."""

    def __init__(self, port):
        self.port = port
        self.rules = HostRules(["*.test"])
        self.addresses = [PUBLIC]
        self.asked, self.resolved, self.dialled = [], [], []
        self.closings, self.refusals, self.waits = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()

    async def request(self, n, host, port):
        self.asked.append((n, host, port))
        if host == "undecided.example":
            self.waits.put_nowait(asyncio.current_task())
            await asyncio.Event().wait()
        return Permit(len(self.asked), self.rules.allows(host, port), "the person said no")

    def allows_address(self, address, port):
        return self.rules.allows(address, port)

    def closed(self, *account):
        self.closings.put_nowait(account)

    def refused(self, host, port, reason):
        self.refusals.put_nowait((host, port))

    async def resolve(self, host, port):
        self.resolved.append(host)
        return self.addresses

    async def connect(self, address, port):
        self.dialled.append((address, port))
        return await asyncio.open_connection("127.0.0.1", self.port)

    async def start(self, upstream=None):
        self.proxy = EgressProxy(self, resolver=self.resolve, connector=self.connect, upstream=upstream)
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        await self.proxy.serve(listener)

    def head(self, line, login=None, more=""):
        login = basic(login or self.proxy.credential(7))
        return (
            f"{line} HTTP/1.1\r\nHost: other.example\r\nProxy-Authorization: {login}\r\n{more}\r\n".encode()
        )

    async def send(self, data):
        reader, writer = await asyncio.open_connection(*self.address)
        writer.write(data)
        return reader, writer

    async def exchange(self, data):
        reader, writer = await self.send(data)
        answer = await reader.read()
        writer.close()
        return answer


@pytest.fixture
async def world(tmp_path):
    (tmp_path / "hello.txt").write_text("hello")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Origin, directory=tmp_path)) as origin:
        threading.Thread(target=origin.serve_forever, args=(0.005,), daemon=True).start()
        world = World(origin.server_port)
        world.seen = origin.seen = []
        await world.start()
        yield world
        await world.proxy.close()
        origin.shutdown()


@pytest.fixture
def client(world, tmp_path):
    """Runs a real program with the proxy variables."""

    async def run(*argv):
        if not shutil.which(argv[0]):
            pytest.skip(f"{argv[0]} is not installed")
        url = f"http://{world.proxy.credential(3)}@127.0.0.1:{world.address[1]}"
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "http_proxy": url, "https_proxy": url}
        env |= {"PIP_CONFIG_FILE": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        process = await asyncio.create_subprocess_exec(*argv, env=env, cwd=tmp_path, **pipes)
        output = (await process.communicate())[0].decode()
        assert process.returncode == 0, output
        return output

    return run


@pytest.mark.parametrize("flags", [(), ("--proxytunnel",), ("--proxytunnel", "--proxy-anyauth")])
async def test_curl_gets_through(world, client, flags):
    assert await client("curl", "-sS", *flags, "http://a.test/hello.txt") == "hello"
    assert (world.asked, world.dialled) == ([(3, "a.test", 80)], [(PUBLIC, 80)])
    _, sent, received, error = await world.closings.get()
    assert (sent > 0, received > 5, error, world.refusals.empty()) == (True, True, "", True)


async def test_git_clones_and_its_challenge_is_no_refusal(world, client, tmp_path):
    await client("git", "init", "-q", ".")
    await client("git", "add", "hello.txt")
    await client("git", "-c", "user.name=t", "-c", "user.email=t@a.test", "commit", "-qm", "Start")
    await client("git", "update-server-info")
    await client("git", "clone", "-q", "http://git.test/.git", "copy")
    assert (tmp_path / "copy/hello.txt").read_text() == "hello"
    assert set(world.asked) == {(3, "git.test", 80)}
    assert world.refusals.empty()


async def test_pip_installs(world, client, tmp_path):
    pytest.importorskip("pip")
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "x = 1")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    url = "http://wheels.test/tiny-1-py3-none-any.whl"
    await client(sys.executable, "-m", "pip", "install", "--no-index", "--target", "site", url)
    assert (tmp_path / "site/tiny.py").read_text() == "x = 1"
    assert set(world.asked) == {(3, "wheels.test", 80)}


@pytest.mark.parametrize("line", ["GET http://No.example.:81/x", "CONNECT no.example:81"])
async def test_a_denied_host_is_named_and_never_resolved(world, line):
    head, body = (await world.exchange(world.head(line))).split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 403")
    assert body == b"Cockpit did not connect to no.example:81: the person said no\n"
    assert (world.resolved, world.dialled, world.closings.empty()) == ([], [], True)


@pytest.mark.parametrize("login", ["7:wrong", "x", "8:{password}"])
async def test_a_request_without_its_own_credential_is_refused(world, login):
    login = login.format(password=world.proxy.credential(7).partition(":")[2])
    reader, writer = await world.send(world.head("CONNECT a.test:443", login))
    assert b" 407 " in await reader.readline()
    writer.close()
    assert (await world.refusals.get(), world.asked) == (("a.test", 443), [])


async def test_a_second_request_and_the_credential_never_reach_the_server(world):
    body = b"x" * 300_000
    first = world.head("POST http://a.test:8080/p?q", more=f"Content-Length: {len(body)}\r\n") + body
    answer = await world.exchange(first + world.head("GET http://no.example/"))
    assert answer.partition(b"\r\n\r\n")[2].count(b"x") == len(body)
    headers = {"Host": "a.test:8080", "Content-Length": "300000", "Connection": "close"}
    assert world.seen == [("POST /p?q HTTP/1.1", headers)]
    assert (await world.closings.get())[1] < len(body) + 100


async def test_a_private_address_must_be_allowed_as_such(world):
    world.addresses = ["::ffff:127.0.0.1"]
    request = world.head("GET http://a.test/hello.txt")
    assert b"--allow-host 127.0.0.1:80" in await world.exchange(request)
    assert "private" in (await world.closings.get())[3]
    assert (world.dialled, world.closings.empty()) == ([], True)
    world.addresses = ["127.0.0.1", PUBLIC]
    await world.exchange(request)
    world.rules = HostRules(["a.test", "127.0.0.1:80"])
    await world.exchange(request)
    assert world.dialled == [(PUBLIC, 80), ("127.0.0.1", 80)]


async def test_the_question_is_withdrawn_when_the_command_hangs_up(world):
    _, writer = await world.send(world.head("CONNECT undecided.example:443"))
    question = await world.waits.get()
    writer.close()
    await asyncio.wait([question])
    assert question.cancelled()


async def test_closing_the_proxy_ends_and_accounts_for_a_tunnel(world):
    reader, writer = await world.send(world.head("CONNECT a.test:443"))
    assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
    await world.proxy.close()
    assert await reader.read() == b""
    writer.close()
    assert (world.closings.get_nowait(), world.closings.empty()) == ((1, 0, 0, "the session ended"), True)


@pytest.mark.parametrize(
    "line", ["GET /x", "GET ftp://a.test/", "CONNECT a.test:99999", "CONNECT a%b:1", "? ? ?"]
)
async def test_a_bad_request_is_told_so(world, line):
    assert (await world.exchange(world.head(line))).startswith(b"HTTP/1.1 400")
    assert world.asked == []


async def test_the_users_own_proxy_is_used_with_its_own_login(world, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://me:p%40ss@corporate.test:3128")
    monkeypatch.setenv("no_proxy", ".near.test")
    await world.proxy.close()
    await world.start()
    assert (await world.exchange(world.head("CONNECT a.test:443"))).endswith(b"tunnelled")
    await world.exchange(world.head("GET http://a.test/x"))
    await world.exchange(world.head("GET http://b.near.test/x"))
    assert world.dialled == [("corporate.test", 3128), ("corporate.test", 3128), (PUBLIC, 80)]
    assert [(line, headers.get("Proxy-Authorization")) for line, headers in world.seen] == [
        ("CONNECT a.test:443 HTTP/1.1", basic("me:p@ss")),
        ("GET http://a.test/x HTTP/1.1", basic("me:p@ss")),
        ("GET /x HTTP/1.1", None),
    ]


def test_an_upstream_proxy_that_cannot_be_used_is_an_error(monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://me:secret@127.0.0.1:1080")
    with pytest.raises(UsageError, match="HTTPS_PROXY"):
        Upstream.from_environment()


def test_every_spelling_of_an_address_is_that_address():
    spellings = ["2130706433", "0x7f.1", "0177.0.0.1", "127.1.", "::ffff:7f00:1", "１２７.0.0.1"]
    assert {canonical(spelling) for spelling in spellings} == {"127.0.0.1"}


def test_only_addresses_on_the_open_internet_are_public():
    private = "0.0.0.0 10.0.0.1 100.64.0.1 169.254.1.1 224.0.0.1 :: ::1 ::7f00:1 fe80::1 fec0::1 fd00::1"
    public = [PUBLIC, "2606:2800::1", "64:ff9b::5db8:d70e"]
    assert list(filter(is_public, [*private.split(), "64:ff9b::a00:1", "2002:a00:1::", *public])) == public


def test_host_rules_match_whole_labels_and_ports():
    rules = HostRules(["Example.org", "*.files.example:443", "[::1]:80", "bücher.example"])
    allowed = [("example.org.", 1), ("a.b.files.example", 443), ("0::1", 80), ("xn--bcher-kva.example", 1)]
    others = [("a.example.org", 1), ("files.example", 443), ("xfiles.example", 443), ("::1", 81), ("", 1)]
    assert [target for target in allowed + others if rules.allows(*target)] == allowed


@pytest.mark.parametrize(
    "pattern", ["", "*", "a*.org", "https://a.org", "a.org:0", "a b", "*.1.2", "1.2.3.999"]
)
def test_a_malformed_host_rule_is_an_error(pattern):
    with pytest.raises(UsageError, match="HOST:PORT"):
        HostRules([pattern])


async def test_a_tunnel_whose_command_has_finished_sending_still_gets_its_answer(world):
    reader, writer = await world.send(world.head("CONNECT a.test:80"))
    await reader.readuntil(b"\r\n\r\n")
    request = b"GET /hello.txt HTTP/1.0\r\n\r\n"
    writer.write(request)
    writer.write_eof()
    answer = await reader.read()
    writer.close()
    assert answer.endswith(b"hello")
    assert await world.closings.get() == (1, len(request), len(answer), "")


async def test_a_server_that_is_down_is_named_and_accounted_for(world):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        world.port = unheard.getsockname()[1]
        answer = await world.exchange(world.head("GET http://a.test/"))
    assert answer.endswith(b"a.test:80: cannot connect to it: connection refused\n")
    assert await world.closings.get() == (1, 0, 0, "cannot connect to it: connection refused")
