"""Whenever real bash runs a stand-in program, the policy must have seen it."""

import random
import shutil
import subprocess

from cockpit.config.settings import Rule
from cockpit.policy import Place, Policy

NAMES = ["mark", "\\mark", "ma\\\nrk", "m''ark", "$'\\x6dark'", "{mark,x}", "A=1 mark", "time mark", "look"]
FRAMES = [
    *(
        "look | look | look\n@ && look",
        "look\n@",
        "look # c\n@",
        "look # @",
        "look a#b; @",
        "! @",
        "( @ )",
        "{ @\n}",
    ),
    *("look $(@\n)", 'look "$(@\n)"', "look `@`", "look `look` `@`", "look '@'", 'look "@"', "look \\\n@"),
    *(
        "look ${PWD#$(@\n)}",
        "look \"${u:-'$(@)'}\"",
        "look $((1 + $(@\n)0))",
        "x=($(@\n))",
        "[[ -n $(@\n) ]]",
    ),
    *("look <<E\n  $(@\n)\nE", "look <<E\n`@`\nE", "look <<'E'\n@\nE", "look <<E; look\nE\\\n\n@\nE"),
    *("look <<A <<-B | look\nA\n\tB\n@", "look <<< $(@\n)", "look $'\\\\' ; @", "look 2>&1 a && @"),
    *(
        "if look\nthen @\nfi",
        "for x in a; do @\ndone",
        "case a in (a|b) @\n;; esac",
        'look "$(case a in a) @;; esac)"',
    ),
]


def test_no_command_hides_from_the_policy(tmp_path):
    for name, body in (("mark", "echo MARKED >&9"), ("look", ":")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    policy = Policy([Rule("allow", "look"), Rule("deny", "mark")])
    place = Place((str(tmp_path),), str(tmp_path), str(tmp_path))
    chance, seen = random.Random(4), []
    for _ in range(300):
        command = chance.choice(NAMES)
        for frame in chance.choices(FRAMES, k=chance.randint(1, 3)):
            command = frame.replace("@", command)
        script = [shutil.which("bash"), "--norc", "-c", f"exec 9>&1\n{command}"]
        run = subprocess.run(
            script, cwd=tmp_path, env={"PATH": str(tmp_path)}, input=b"", capture_output=True
        )
        ran, verdict = b"MARKED" in run.stdout, policy.judge(command, place).verdict
        assert not (ran and verdict == "allow"), command
        seen.append((ran, verdict))
    assert seen.count((True, "deny")) > 120
    assert seen.count((False, "allow")) > 20
