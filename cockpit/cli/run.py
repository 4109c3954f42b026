"""Commands that start sessions: bare `cockpit`, `run` and `demo`; and `tasks`, which lists the samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cockpit.cli import options, output
from cockpit.cli.lifetime import run_async
from cockpit.cli.parser import Args, Parser, text
from cockpit.config import Settings, load_settings, load_task, sample_tasks
from cockpit.config.layers import workspace_as_typed
from cockpit.protocol.errors import UsageError

if TYPE_CHECKING:
    from cockpit.service import Hub, Launch, Session
    from cockpit.ui.start import Start

RECORDING = Path(__file__).with_name("demo.jsonl")


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "run", run, "start on a task", "Several tasks run side by side, never in the same folder."
    )
    help = "a sentence in quotes, a task file or folder, or a sample task's name"
    options.completes(command.add_argument("tasks", metavar="TASK", nargs="+", type=text, help=help))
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
    from cockpit.service import Launch

    if not options.is_attended(args):
        raise UsageError('Without the screen there must be a task. Give one: cockpit run "TASK".')
    loaded = load_settings(options.settings_options(args), config_file=options.config_file(args), screen=True)
    typed = workspace_as_typed(options.settings_options(args))
    return _start(args, [Launch(loaded.settings, notices=loaded.notices, typed_workspace=typed)])


def run(args: Args) -> int:
    from cockpit.config.task_launch import task_launch

    chosen = [load_task(task) for task in args.tasks]
    if chosen[1:] and all(not task.name and len(task.instruction.split()) == 1 for task in chosen):
        sentence = " ".join(args.tasks)
        raise UsageError(f'Each word would be a task of its own. Use quotes: cockpit run "{sentence}"')
    if chosen[1:] and args.workspace and any(task.workspace for task in chosen):
        raise UsageError("Tasks that bring a workspace cannot share one. Leave --workspace out.")
    given, file, attended = (
        options.settings_options(args),
        options.config_file(args),
        options.is_attended(args),
    )
    return _start(args, [task_launch(task, given, config_file=file, attended=attended) for task in chosen])


def demo(args: Args) -> int:
    from cockpit.config.task_launch import demo_launch, demo_task
    from cockpit.service.arranging import quickest_sandbox

    demo_task(args.name)
    given, file = options.settings_options(args), options.config_file(args)
    settings, origins, _ = load_settings(given, config_file=file, check_workspace=False)
    if origins["sandbox"] not in ("options", str(file)) and not args.image:
        kind, why_not = run_async(quickest_sandbox(settings))
        if kind is None:
            return _play_recording(args, settings, why_not)
        given["sandbox"] = kind
    return _start(args, [demo_launch(args.name, given, config_file=file, attended=options.is_attended(args))])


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


def show(args: Args, start: "Start") -> int:
    from cockpit import ui

    return ui.run(start, options.settings_options(args), options.config_file(args))


def _start(args: Args, launches: Sequence["Launch"]) -> int:
    if options.is_attended(args):
        from cockpit.ui.start import Live

        return show(args, Live(tuple(launches)))

    from cockpit.cli.headless import run_headless
    from cockpit.service.arranging import set_apart

    async def start(hub: "Hub") -> list["Session"]:
        return [await hub.start(launch) for launch in await set_apart(hub, launches)]

    return run_headless(start, as_json=args.json)


def _play_recording(args: Args, settings: Settings, why_not: str) -> int:
    from cockpit.config.task_launch import DEFAULT_DEMO

    why = f"No sandbox can start here, so this is a recording of the {DEFAULT_DEMO} demo. {why_not}"
    if options.is_attended(args):
        from cockpit.ui.start import Recorded

        return show(args, Recorded(RECORDING, why, settings))

    from cockpit.cli.printing import print_events, renderer
    from cockpit.state import fold
    from cockpit.store import load_recording

    async def play() -> None:
        recording = await load_recording(RECORDING)

        async def bodies(seqs: list[int]) -> dict[int, bytes]:
            return {seq: recording.bodies.get(seq, b"") for seq in seqs}

        render = renderer(fold(recording.events).id, bodies, as_json=args.json)
        await print_events(render, recording.events)

    output.complain(why)
    run_async(play())
    return 0
