"""Files in a workspace that make the host run something later, once no sandbox is in the way."""

import re

from cockpit.protocol.values import Change

_GIT_FOLDER = r"\.git/(?:(?:modules|worktrees)/.+/)?"
_STEERING = {
    "git runs it as a hook": rf"{_GIT_FOLDER}hooks(?:/(?!.*\.sample\Z).+)?|\.(?:husky|githooks)/.+",
    "git's config can name programs to run": rf"{_GIT_FOLDER}config(?:\.worktree)?",
    "it tells git where to find its config and hooks": rf"{_GIT_FOLDER}commondir|\.git",
    "it sets Cockpit's rules for this folder": r"cockpit\.toml",
    "direnv runs it on entering the folder": r"\.envrc",
    "the editor can run it on opening the folder": r"\.vscode/tasks\.json",
}
_PATTERNS = {why: re.compile(rf"(?:^|/)(?:{paths})\Z", re.I | re.S) for why, paths in _STEERING.items()}
_HINT = re.compile(r"\.git|\.husky|cockpit\.toml|\.envrc|\.vscode", re.I)
_PLAIN_LINE = re.compile(
    r"""\[(?:core|user|init|extensions|(?:remote|branch)\ "[\w./-]+")\]
    |(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks
       |objectformat|defaultbranch|name|email|fetch|remote|merge)\ =\ [^\\]*
    |url\ =\ (?!.*::)[^\\]*
    |\.\./\.\.
    |gitdir:\ \S*/\.git/(?:worktrees|modules)/(?!.*\.\.)[\w./-]+""",
    re.X | re.I,
)
"""The lines that `git init`, `git clone` and `git worktree add` write, none of which runs anything."""


def steers_host(path: str) -> str:
    """How this workspace path steers the host, or nothing."""
    if not _HINT.search(path):
        return ""
    return next((why for why, pattern in _PATTERNS.items() if pattern.search(path)), "")


def steering_change(change: Change) -> str:
    """How this change steers the host, or nothing. A new repository as git makes it does not."""
    why = steers_host(change.path)
    if not why or change.kind == "folder" or (change.change == "deleted" and not change.preexisting):
        return ""
    name = change.path.rpartition("/")[2]
    of_git = name in ("config", ".git") or (name == "commondir" and "/worktrees/" in change.path)
    if of_git and "/hooks/" not in change.path and not change.preexisting:
        added = [line[1:].strip() for line in change.diff.split("\n")[2:] if line.startswith("+")]
        if added and len(added) == change.added and all(map(_PLAIN_LINE.fullmatch, added)):
            return ""
    return why
