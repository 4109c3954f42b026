"""A task's own check. It runs on a throw-away view, where the agent's processes cannot see or sway it."""

from cockpit.protocol import events as ev
from cockpit.supervisor.output import Excerpt
from cockpit.supervisor.scrubbing import StreamScrubber
from cockpit.supervisor.workspace import Workspace
from cockpit.workspace.sandbox import RunRequest


async def run_check(workspace: Workspace, command: str, scrubber: StreamScrubber) -> ev.CheckFinished:
    request = RunRequest(0, command, workspace.settings.timeout, pristine=True)
    excerpt = Excerpt()

    async def output(data: bytes) -> None:
        excerpt.add(scrubber.feed(data))

    if workspace.confined:
        async with workspace.sandbox.preview(request, output) as run:
            outcome = run.outcome
    else:
        running = await workspace.sandbox.run(request, output)
        try:
            outcome = await running.wait()
        except BaseException:
            running.kill()
            raise
    excerpt.add(scrubber.finish())
    ending = (
        "" if outcome.end == "finished" else f"\nThe check did not finish: {outcome.end.replace('_', ' ')}."
    )
    return ev.CheckFinished(outcome.end == "finished" and outcome.exit_code == 0, excerpt.text() + ending)
