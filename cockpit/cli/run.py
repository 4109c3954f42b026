"""Commands that start sessions: bare `cockpit`, `run` and `demo`; and `tasks`, which lists the samples."""

import asyncio
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cockpit import ui
from cockpit.cli import options, output
from cockpit.cli.parser import Args, Parser, text
from cockpit.cli.wiring import ask, new_client, run_with
from cockpit.config import Settings, load_settings, load_task, sample_tasks
from cockpit.config.arranging import set_apart
from cockpit.config.launch import Launch
from cockpit.config.layers import workspace_as_typed
from cockpit.protocol import requests
from cockpit.protocol.client import Client
from cockpit.protocol.errors import UsageError
from cockpit.ui.start import Live, RecordedDemo, Startup

RECORDING = Path(__file__).with_name("demo.jsonl")
_START_SECONDS = 3
"""How long `--detach` stays to see a start fail. One that builds an image is not waited for."""


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "run", run, "start on a task", "Several tasks run side by side, never in the same folder."
    )
    help = "a sentence in quotes, a task file or folder, or a sample task's name"
    options.completes(command.add_argument("tasks", metavar="TASK", nargs="+", type=text, help=help))
    help = "start in the background, print the id and return; what asks waits for an answer"
    command.add_argument("--detach", action="store_true", help=help)
    options.add_session_options(command)

    command = parser.add_command(
        "demo", demo, "play a sample task with a scripted model", "It needs no key and no Docker."
    )
    command.add_argument("name", metavar="NAME", nargs="?", help="one of `cockpit tasks`")
    options.add_session_options(command)

    options.add_json(parser.add_command("tasks", tasks, "list the sample tasks"))

    parser.set_defaults(handler=bare)
    options.add_session_options(parser)


def bare(args: Args) -> int:
    if not options.is_attended(args):
        raise UsageError('Without the screen there must be a task. Give one: cockpit run "TASK".')
    given = options.settings_options(args)
    settings, _, notices = load_settings(given, config_file=options.config_file(args), screen=True)
    launch = Launch(
        settings, notices=notices, typed_workspace=workspace_as_typed(given), wants_copy=args.copy
    )
    return show(args, Live((launch,), offers_to_attach=not args.copy))


def run(args: Args) -> int:
    from cockpit.config.task_launch import task_launch

    if args.detach and args.headless:
        raise UsageError("With --detach what asks waits, and with --headless it is refused. Give only one.")
    chosen = [load_task(task) for task in args.tasks]
    if chosen[1:] and all(not task.name and len(task.instruction.split()) == 1 for task in chosen):
        sentence = " ".join(args.tasks)
        raise UsageError(f'Each word would be a task of its own. Use quotes: cockpit run "{sentence}"')
    if chosen[1:] and args.workspace and any(task.workspace for task in chosen):
        raise UsageError("Tasks that bring a workspace cannot share one. Leave --workspace out.")
    given, file = options.settings_options(args), options.config_file(args)
    attended = options.is_attended(args) and not args.detach
    launches = [task_launch(task, given, config_file=file, attended=attended) for task in chosen]
    launches = [replace(launch, wants_copy=args.copy) for launch in launches]
    return run_with(new_client(), _detach, launches, args.json) if args.detach else _start(args, launches)


def demo(args: Args) -> int:
    from cockpit.config.task_launch import demo_launch, demo_task

    demo_task(args.name)
    given, file = options.settings_options(args), options.config_file(args)
    settings, origins, _ = options.settings(args)
    if origins["sandbox"] not in ("options", str(file)) and not args.image:
        kind, why_not = ask(requests.FindSandbox(settings.image, settings.base_image))
        if kind is None:
            return _play_recording(args, settings, why_not)
        given["sandbox"] = kind
    launch = demo_launch(args.name, given, config_file=file, attended=options.is_attended(args))
    return _start(args, [replace(launch, wants_copy=args.copy)])


def tasks(args: Args) -> int:
    if args.json:
        for task in sample_tasks():
            output.say_json({"name": task.name, "summary": task.summary, "instruction": task.instruction})
    else:
        output.say_table([(task.name, task.summary) for task in sample_tasks()])
        output.say(
            "\n`cockpit demo NAME` plays one from its script; `cockpit run NAME` gives it to your model."
        )
    return 0


def show(args: Args, start: Startup, client: Client | None = None) -> int:
    return ui.run(client or new_client(), start, options.settings_options(args), options.config_file(args))


def _start(args: Args, launches: Sequence[Launch]) -> int:
    if options.is_attended(args):
        return show(args, Live(tuple(launches)))

    from cockpit.cli.headless import run_headless

    async def start(client: Client) -> list[str]:
        apart = await set_apart(client, launches)
        return [await client.call(requests.Start(launch.as_data())) for launch in apart]

    return run_headless(start, as_json=args.json)


async def _detach(client: Client, launches: Sequence[Launch], as_json: bool) -> int:
    from cockpit.state.live import failure_to_start

    ids = []
    for launch in await set_apart(client, launches):
        for notice in launch.notices:
            output.complain(notice)
        ids.append(id := await client.call(requests.Start(replace(launch, attended=True).as_data())))
        output.say_json({"session": id}) if as_json else output.say(id)
    failures = await asyncio.gather(*(failure_to_start(client, id, _START_SECONDS) for id in ids))
    for why in dict.fromkeys(filter(None, failures)):
        output.complain(why)
    return int(any(failures))


def _play_recording(args: Args, settings: Settings, why_not: str) -> int:
    """In a store of its own, so that it can be searched like any session and leaves nothing behind."""
    from cockpit.cli.printing import print_session
    from cockpit.config.task_launch import DEFAULT_DEMO

    async def play(client: Client) -> int:
        imported = await client.call(requests.Import(str(RECORDING)))
        await print_session(client, imported.session, as_json=args.json)
        return 0

    why = f"No sandbox can start here, so this is a recording of the {DEFAULT_DEMO} demo. {why_not}"
    with tempfile.TemporaryDirectory(prefix="cockpit-recording-") as folder:
        client = new_client(in_process=True, store=Path(folder) / "recording.db")
        if options.is_attended(args):
            return show(args, RecordedDemo(RECORDING, why, settings), client)
        output.complain(why)
        return run_with(client, play)
