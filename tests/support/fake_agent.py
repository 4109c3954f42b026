"""An ACP agent without a model. It runs confined, so it stands alone.

The last text of a prompt that is a JSON list is its script: each item is `[STEP, ARGUMENT, ...]`, where STEP
names a method of `Steps`. Options: `--forgetful` (cannot resume), `--login`, `--mute`.
"""

import itertools
import json
import os
import queue
import socket
import subprocess
import sys
import threading
from pathlib import Path

HEARD = Path.home() / "heard"
requests, answers = queue.Queue(), queue.Queue()
cancelled = threading.Event()
ids = itertools.count(1)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def read():
    for message in map(json.loads, sys.stdin):
        if message.get("method") == "session/cancel":
            cancelled.set()
        else:
            (requests if "method" in message else answers).put(message)
    os._exit(0)


class Steps:
    def __init__(self):
        self.answer, self.model, self.last = {}, "small", None

    def connect(self, server):
        command = [server["command"], *server["args"]]
        self.relay = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.mcp("initialize", {"protocolVersion": "2025-06-18"})

    def mcp(self, method, params):
        print(
            json.dumps({"id": next(ids), "method": method, "params": params}),
            file=self.relay.stdin,
            flush=True,
        )
        self.last = next(message for message in map(json.loads, self.relay.stdout) if "id" in message)

    def call(self, tool, arguments):
        update("tool_call", toolCallId=str(next(ids)), title=f"mcp__cockpit__{tool}", kind="other")
        self.mcp("tools/call", {"name": tool, "arguments": arguments})
        self.last = self.last["result"]["content"][0]["text"]

    def run(self, command):
        self.call("run_command", {"command": command})

    def ask(self, method, params):
        send(id=next(ids), method=method, params=params)
        self.last = answers.get()

    def say(self, text):
        update("agent_message_chunk", content={"type": "text", "text": text})

    def think(self, text):
        update("agent_thought_chunk", content={"type": "text", "text": text})

    def update(self, kind, fields):
        update(kind, **fields)

    def end_with(self, fields):
        self.answer = fields

    def repeat(self):
        self.say(self.last if isinstance(self.last, str) else json.dumps(self.last))

    def recall(self):
        self.say(HEARD.read_text())

    def wait(self):
        cancelled.wait()

    def python(self, code):
        """Says the value of an expression, or the name of its error."""
        try:
            self.say(f"{eval(code, {**globals(), 'socket': socket, 'self': self})}\n")
        except OSError as error:
            self.say(f"{type(error).__name__}\n")

    def prompt(self, blocks):
        texts = [block["text"] for block in blocks]
        with HEARD.open("a") as heard:
            print(*texts, sep="\n", file=heard)
        self.answer = {}
        cancelled.clear()
        scripts = [json.loads(text) for text in texts if text.startswith("[[")]
        for step, *arguments in scripts[-1] if scripts else [["say", "Nothing to do."]]:
            if not cancelled.is_set():
                getattr(self, step)(*arguments)
        return {"stopReason": "cancelled" if cancelled.is_set() else "end_turn", **self.answer}


def main():
    threading.Thread(target=read, daemon=True).start()
    steps = Steps()
    while request := requests.get():
        method, params, result = request["method"], request["params"], None
        if "--mute" in sys.argv:
            continue
        if method == "initialize":
            can = {"loadSession": "--forgetful" not in sys.argv}
            result = {"protocolVersion": 1, "agentCapabilities": can, "agentInfo": {"version": "1.2"}}
        elif "--login" in sys.argv:
            print("Run `fake login` first.", file=sys.stderr, flush=True)
            send(id=request["id"], error={"code": -32000, "message": "Authentication required"})
            continue
        elif method == "session/prompt":
            result = steps.prompt(params["prompt"])
        elif method == "session/set_config_option":
            steps.model = params["value"]
        else:
            steps.connect(params["mcpServers"][0])
            if method == "session/load":
                steps.say("All that was said before.")
            else:
                HEARD.write_text("")
            options = [{"id": "m", "category": "model", "currentValue": steps.model}]
            result = {"sessionId": "s", "configOptions": options}
        send(id=request["id"], result=result)


if __name__ == "__main__":
    main()
