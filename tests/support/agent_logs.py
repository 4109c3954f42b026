"""One small session, as each agent would have logged it: a test fails, a file is fixed, and it says so."""

import json
from datetime import UTC, datetime

START = 1_772_366_400
TASK = "Fix the café total"
THOUGHT = "Rounding, perhaps."
FAILURE = "1 failed: 3 != 4 ✗\n"
ANSWER = "It adds up now."
PATCH = "*** Begin Patch\n*** Update File: till.py\n-floor\n+round\n*** End Patch"


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def as_document(document):
    return json.dumps(document, indent=2).encode()


def timed(records):
    """Two seconds apart."""
    return [
        {"timestamp": datetime.fromtimestamp(START + 2 * index, UTC).isoformat().replace("+00:00", "Z")}
        | record
        for index, record in enumerate(records)
    ]


def claude_log(*records):
    shared = {"sessionId": "s", "cwd": "/shop", "gitBranch": "till", "version": "2.1.0", "isSidechain": False}
    return timed(shared | {"uuid": f"u{index}"} | record for index, record in enumerate(records))


def claude_user(content, **more):
    return {"type": "user", "message": {"role": "user", "content": content}} | more


def claude_reply(id, *blocks, output=10, model="claude-x", **more):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": output}
    message = {"id": id, "role": "assistant", "model": model, "content": blocks, "usage": usage}
    return {"type": "assistant", "message": message} | more


def tool_use(id, name, **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def tool_result(id, content, is_error=False, **details):
    block = {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}
    return claude_user([block], toolUseResult=details or "Error")


def text(words, kind="text"):
    return {"type": kind, "text": words}


def codex_log(*records, **header):
    header = {"id": "s", "cwd": "/shop", "cli_version": "0.99.0", "git": {"branch": "till"}} | header
    opening = [
        {"type": "session_meta", "payload": header},
        {"type": "turn_context", "payload": {"model": "gpt-x"}},
    ]
    return timed([*opening, *records])


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind} | fields}


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind} | fields}


def codex_says(role, words):
    return item(
        "message", role=role, content=[text(words, "input_text" if role == "user" else "output_text")]
    )


def codex_call(id, name, **arguments):
    return item("function_call", call_id=id, name=name, arguments=json.dumps(arguments))


def codex_output(id, output):
    return item("function_call_output", call_id=id, output=output)


def token_count(replies):
    last = {"input_tokens": 100, "cached_input_tokens": 90, "output_tokens": 10}
    total = {name: count * replies for name, count in last.items()}
    return event("token_count", info={"last_token_usage": last, "total_token_usage": total})


def mini_log(*messages, status="Submitted", version="2.0.0"):
    config = {
        "agent": {"instance_template": "Please solve this: {{task}}\n\nUse bash. {{system}}"},
        "model": {"model_name": "mini-x"},
        "environment": {"cwd": "/shop"},
    }
    opening = [
        mini_says("system", "You have a shell."),
        mini_says("user", f"Please solve this: {TASK}\n\nUse bash. Linux"),
    ]
    return {
        "info": {"exit_status": status, "mini_version": version, "config": config},
        "messages": [*opening, *messages],
        "trajectory_format": "mini-swe-agent-1",
    }


def mini_says(role, content, **extra):
    return {"role": role, "content": content} | ({"extra": extra} if extra else {})


def mini_reply(content, thought=None, **extra):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 90}}
    response = {"created": START, "usage": usage, "choices": [{"message": {"reasoning_content": thought}}]}
    return mini_says("assistant", content, response=response, **extra)


def mini_action(id, command):
    return [{"tool_call_id": id, "command": command}]


def mini_result(id, output, code, **extra):
    return mini_says("tool", "shortened", raw_output=output, returncode=code, **extra) | {"tool_call_id": id}


def _early_output(output, code):
    return json.dumps({"output": output, "metadata": {"exit_code": code, "duration_seconds": 1.5}})


_CONTEXT = codex_says("user", "<environment_context>\n  <cwd>/shop</cwd>\n</environment_context>")
_REASONING = item("reasoning", summary=[text(THOUGHT, "summary_text")], content=None, encrypted_content="xx")
_SED = "sed -i s/floor/round/ till.py"

CLAUDE = claude_log(
    claude_user(TASK),
    {"type": "file-history-snapshot", "snapshot": {}},
    claude_reply("m1", {"type": "thinking", "thinking": THOUGHT, "signature": "xx"}, output=1),
    claude_reply("m1", tool_use("a", "Bash", command="pytest -q", description="Run the tests")),
    tool_result("a", f"Exit code 1\n{FAILURE}", True),
    claude_reply("m2", tool_use("b", "Edit", file_path="till.py", old_string="floor", new_string="round")),
    tool_result("b", [text("Updated.")], filePath="till.py"),
    claude_reply("m3", text(ANSWER)),
)
CODEX = codex_log(
    _CONTEXT,
    codex_says("user", TASK),
    event("user_message", message=TASK),
    event("agent_reasoning", text=THOUGHT),
    _REASONING,
    codex_call("a", "exec_command", cmd="pytest -q", workdir="/shop"),
    token_count(1),
    codex_output("a", f"Chunk ID: 1\nWall time: 1.5 seconds\nProcess exited with code 1\nOutput:\n{FAILURE}"),
    token_count(1),
    item("custom_tool_call", call_id="b", name="apply_patch", input=PATCH),
    item("custom_tool_call_output", call_id="b", output=_early_output("Updated.", 0)),
    token_count(2),
    event("agent_message", message=ANSWER),
    codex_says("assistant", ANSWER),
    token_count(3),
    event("task_complete", last_agent_message=ANSWER),
)
EARLY_CODEX = [
    *timed([{"id": "s", "instructions": None}]),
    {"record_type": "state"},
    *(
        record["payload"]
        for record in (
            _CONTEXT,
            codex_says("user", TASK),
            _REASONING,
            codex_call("a", "shell", command=["bash", "-lc", "pytest -q"]),
            codex_output("a", _early_output(FAILURE, 1)),
            codex_call("b", "shell", command=["apply_patch", PATCH]),
            codex_output("b", _early_output("Updated.", 0)),
            codex_says("assistant", ANSWER),
        )
    ),
]
MINI = mini_log(
    mini_reply(None, THOUGHT, actions=mini_action("a", "pytest -q"), cost=0.25),
    mini_result("a", FAILURE, 1, timestamp=START + 2),
    mini_reply(None, actions=mini_action("b", _SED), cost=0.25),
    mini_result("b", "Updated.", 0),
    mini_reply(ANSWER, actions=[], cost=0.25),
    mini_says("exit", "LimitsExceeded", exit_status="LimitsExceeded"),
)
MINI_1 = mini_log(
    mini_reply("```bash\npytest -q\n```", THOUGHT),
    mini_says("user", f"<returncode>1</returncode>\n<output>\n{FAILURE}</output>"),
    mini_reply(f"```bash\n{_SED}\n```"),
    mini_says("user", [text("<returncode>0</returncode>\n<output>\nUpdated.</output>")]),
    mini_reply(ANSWER),
    mini_says("user", ""),
    status="LimitsExceeded",
    version="1.9.0",
)
LOGS = {
    "claude": as_lines(CLAUDE),
    "codex": as_lines(CODEX),
    "early codex": as_lines(EARLY_CODEX),
    "mini": as_document(MINI),
    "mini 1": as_document(MINI_1),
    "bare mini": as_document(MINI_1["messages"]),
}
