"""`cockpit mcp` as a client's child, spoken to in raw bytes."""

import itertools
import json
import subprocess

from tests.support.terminal import COCKPIT


class RawClient(subprocess.Popen):
    def __init__(self, workspace, *options):
        argv = [COCKPIT, "mcp", "--workspace", workspace, *options]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__(argv, **pipes, start_new_session=True)
        self.heard = []
        """What has been read and not yet taken."""
        self._ids = itertools.count(1)

    def write(self, data):
        self.stdin.write(data)
        self.stdin.flush()

    def notify(self, method, params, **more):
        self.write(
            json.dumps({"jsonrpc": "2.0", **more, "method": method, "params": params}).encode() + b"\n"
        )

    def ask(self, method, **params):
        self.notify(method, params, id=(id := next(self._ids)))
        return id

    def take(self, wanted):
        while not (found := next(filter(wanted, self.heard), None)):
            line = self.stdout.readline()
            assert line, f"It ended: {self.stderr.read()}"
            self.heard.append(message := json.loads(line))
            assert message["jsonrpc"] == "2.0"
        self.heard.remove(found)
        return found

    def answer(self, id):
        return self.take(lambda message: message.get("id", ...) == id)

    def initialize(self, version="2025-06-18"):
        id = self.ask("initialize", protocolVersion=version, capabilities={}, clientInfo={"name": "raw"})
        result = self.answer(id)["result"]
        self.notify("notifications/initialized", {})
        return result

    def begin(self, command):
        """The command is the token of its progress."""
        return self.ask(
            "tools/call", name="run_command", arguments={"command": command}, _meta={"progressToken": command}
        )

    def result(self, id):
        result = self.answer(id)["result"]
        return result["isError"], result["content"][0]["text"]

    def run(self, command):
        return self.result(self.begin(command))

    def progress(self, words):
        def has_them(message):
            return message.get("method") == "notifications/progress" and words in message["params"]["message"]

        return self.take(has_them)["params"]

    def cancel(self, id):
        self.notify("notifications/cancelled", {"requestId": id})
