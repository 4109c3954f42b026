"""Who gets through to an allowed host, and what holds when the sandbox is replaced."""

import asyncio
from functools import partial

import pytest

from cockpit.workspace.sandbox.network.publishing import PublishedPort
from tests.support.listeners import free_port, greet, greeter, proxy_for
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES, open_box, until

SERVER = """python3 -c "
import os, socket
server = socket.create_server(('127.0.0.1', 8000))
os.fork() or server.accept()[0].sendall(b'inside')
"
"""


@pytest.mark.parametrize("kind", SANDBOXES)
@needs("curl")
async def test_commands_get_through_but_no_read_or_preview_also_in_a_new_sandbox(kind, tmp_path):
    async with greeter() as db:
        address, plain = f"127.0.0.1:{db.port}", greet("127.0.0.1", db.port)
        proxy, published = proxy_for(address), PublishedPort(0)
        async with open_box(kind, tmp_path, network="ask", proxy=proxy, allowed_hosts=(address,)) as box:
            published.serve(partial(box.sandbox.network.connect, 8000))
            assert (await box.run(plain, read_only=True)).code == 1
            await box.run(f"echo and gone >/dev/tcp/127.0.0.1/{db.port}", read_only=True)
            await until(lambda: len(proxy.gate.refusals) == 2)
            look = f"env | grep -ci _proxy=; find /run/cockpit/ -type s; {plain}"
            async with box.preview(look) as (_, capture):
                assert (capture.text[:2], "refused" in capture.text, capture.code) == ("0\n", True, 1)
                assert "/run/cockpit/" not in capture.text
            assert (proxy.gate.asked, db.heard) == ([], [])

            await box.sandbox._backend.abandon()
            assert await box.say(plain) == "hello"
            credential = proxy.credential(77)
            await box.run(f"curl -s http://127.0.0.1:{free_port()}", proxy_credential=credential)
            assert proxy.gate.asked == [box.n - 1, 77]
            assert await box.say(f"env | grep -c {credential}; echo $NO_PROXY") == "0\nlocalhost,::1"

            await box.say(SERVER)
            reader, writer = await asyncio.open_connection("127.0.0.1", published.host_port)
            assert await reader.read() == b"inside"
            writer.close()
            await published.close()
        await proxy.close()
