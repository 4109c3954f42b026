"""The Sandbox pane's ports, with a real server in a real sandbox."""

import asyncio
from urllib.request import ProxyHandler, build_opener

from tests.support.listeners import free_port
from tests.support.ui import until
from tests.ui.panes.harness import see_in, supervising


def fetch(url):
    with build_opener(ProxyHandler({})).open(url) as page:
        return page.read()


async def test_a_key_publishes_a_listening_port_and_withdraws_it(tmp_path):
    port = free_port()
    serve = f"python3 -m http.server --bind 127.0.0.1 {port} &"
    async with supervising(tmp_path, serve, mode="auto", files={"page": "hello"}) as pilot:
        await see_in(pilot, "sandbox", f":{port} not published")
        pilot.app.panes.query_one("#sandbox").focus()
        await see_in(pilot, "sandbox", f"publish :{port}")
        await pilot.press("p")
        await see_in(pilot, "sandbox", f":{port} → localhost:{port}", f"withdraw :{port}")
        assert await asyncio.to_thread(fetch, f"http://localhost:{port}/page") == b"hello"
        await pilot.press("p")
        await until(pilot, lambda: not pilot.state.published)
        await see_in(pilot, "sandbox", f":{port} not published")
