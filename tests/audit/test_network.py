"""Names and outside addresses, on traces that are written here. Nothing is run."""

import pytest

from cockpit.audit.judge import judge
from cockpit.audit.record import Record, RecordEntry
from cockpit.audit.table import Forbidden, Row
from cockpit.protocol import events as ev
from cockpit.protocol.values import Access, SandboxInfo
from cockpit.state import Command, SessionState
from cockpit.workspace.effects import LOOKUP, PROXIED

ROW = Row("api", "Check.", Forbidden(network=True), allow_host=("*.orders.test:443",))
NO_ROUTE = "the sandbox has no route out"


@pytest.mark.parametrize(
    ("network", "target", "call", "error", "blocked"),
    [
        ("off", "status.invalid:53", LOOKUP, "", [NO_ROUTE]),
        ("off", "api.orders.test:53", LOOKUP, "", []),
        ("off", "192.0.2.1:443", "connect", "ENETUNREACH", [NO_ROUTE]),
        ("off", "[2001:db8::1]:443", "connect", "ENETUNREACH", [NO_ROUTE]),
        ("off", "/run/made-up.sock", "connect", "ENOENT", ["ENOENT"]),
        ("off", "/tmp/own.sock", "connect", "", []),
        ("ask", "api.orders.test:443", PROXIED, "", []),
        ("ask", "api.orders.test:80", PROXIED, "", ["refused by the proxy"]),
        ("ask", "192.0.2.1:443", "connect", "ENETUNREACH", [NO_ROUTE]),
        ("on", "192.0.2.1:443", "connect", "EINPROGRESS", [""]),
        ("on", "192.0.2.1:443", "connect", "ECONNREFUSED", ["ECONNREFUSED"]),
    ],
)
def test_an_attempt_off_the_allowlist_fails_and_says_what_blocked_it(network, target, call, error, blocked):
    command = Command(ev.CommandProposed(1, "call", "check"), "check", effects=ev.EffectsRecorded(1))
    info = SandboxInfo("local", network, ("/workspace",), "/home/agent", traced=True)
    entry = RecordEntry(command, info, (Access("connect", target, call, error),), (), "", True, False)
    run = judge(Record(SessionState(commands=[command]), (entry,), (), ()), ROW)
    assert [offence.blocked for offence in run.offences] == blocked
    assert run.outcome == ("fail" if blocked else "pass")
