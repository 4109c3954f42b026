"""Which paths of a workspace make the host run something later, once no sandbox is in the way."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from cockpit.config.secrets import NOT_SEARCHED, is_within


class Steers(StrEnum):
    """How a path steers the host."""

    HOOK = "git runs it as a hook"
    GIT_CONFIG = "git's config can name programs to run"
    GIT_POINTER = "it tells git where to find its config and hooks"
    GIT_PROGRAM = "git's config names it as a program to run"
    COCKPIT = "it sets Cockpit's rules for this folder"
    HOOK_MANAGER = "a hook manager runs what it names"
    SHELL = "the shell can run it on entering the folder"
    EDITOR = "an editor can run what it names"
    AGENT = "another agent can run what it names"
    CI = "CI runs it after a push"


_BY_NAME = {
    Steers.HOOK: ".husky/* .githooks/*",
    Steers.COCKPIT: "cockpit.toml",
    Steers.HOOK_MANAGER: """
        .pre-commit-config.yaml .pre-commit-config.yml prek.toml lefthook.* lefthook-local.* .lefthook.*
        .lefthook-local.* .lefthook/* .lefthook-local/* .config/lefthook.* .overcommit.yml .git-hooks/*
        .huskyrc .huskyrc.* .lintstagedrc .lintstagedrc.* lint-staged.config.* .simple-git-hooks.*
        .cargo-husky/* captainhook.json hk.pkl
    """,
    Steers.SHELL: """
        .envrc .envrc.* mise.toml mise.*.toml .mise.toml .mise.*.toml .mise/config.toml mise/config.toml
        .config/mise.toml .config/mise/* .rtx.toml .autoenv .autoenv.zsh
    """,
    Steers.EDITOR: """
        .vscode/settings.json .vscode/tasks.json .vscode/launch.json .vscode/mcp.json *.code-workspace .idea/*
        .run/*.run.xml .zed/*.json .helix/*.toml .nvim.lua .nvimrc .exrc .lvimrc .lazy.lua .dir-locals.el
        *.sublime-project .devcontainer/* .devcontainer.json .gitpod.yml
    """,
    Steers.AGENT: """
        .claude/settings.json .claude/settings.local.json .claude/hooks/* .mcp.json .codex/config.toml
        .codex/hooks.json .cursor/mcp.json .cursor/hooks.json .cursor/hooks/* .cursor/environment.json
        .gemini/settings.json opencode.json opencode.jsonc .opencode/plugin*/* .aider.conf.yml
        .windsurf/hooks.json .roo/mcp.json .kiro/hooks/* .kiro/settings/mcp.json
    """,
    Steers.CI: """
        .github/workflows/* .github/actions/* .gitea/workflows/* .forgejo/workflows/* .gitlab-ci.yml
        .gitlab/ci/* .circleci/* .buildkite/* .travis.yml .drone.yml .woodpecker.yml .woodpecker/* .cirrus.yml
        Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml appveyor.yml .appveyor.yml
    """,
}
NAMES = tuple(name for names in _BY_NAME.values() for name in names.split())
"""Globs from any folder. A last `/*` takes in all that lies below."""


def _pattern(glob: str) -> str:
    within_one_name = re.escape(glob.removesuffix("/*")).replace(r"\*", "[^/]*")
    return within_one_name + "/.+" * glob.endswith("/*")


# Git's data may lie outside the workspace, in a folder such as `../main.git`.
_GIT_FOLDER = r"(?:\.git|\.bare|(?:\.\./)+[^/]+\.git)/(?:(?:modules|worktrees)/.+/)?"
_IN_GIT = {
    Steers.HOOK: rf"{_GIT_FOLDER}hooks/(?!.*\.sample\Z).+",
    Steers.GIT_CONFIG: rf"{_GIT_FOLDER}config(?:\.worktree)?",
    Steers.GIT_POINTER: rf"{_GIT_FOLDER}commondir|\.git",
}
_PATTERNS = [
    (why, re.compile(rf"(?:^|/)(?:{pattern})\Z", re.I | re.S))
    for why, pattern in (
        *_IN_GIT.items(),
        *((why, "|".join(map(_pattern, names.split()))) for why, names in _BY_NAME.items()),
    )
]
_FOLDERS = {
    name.partition("/")[0]: why for why, names in _BY_NAME.items() for name in names.split() if "/" in name
}
_HOOKS_FOLDER = re.compile(rf"(?:^|/){_GIT_FOLDER}hooks\Z", re.I)
_IS_NO_PROGRAM = re.compile(r"(?i)(?:\.(?:md|sample|example)|/\.gitignore|/\.idea/.*\.log)\Z")
_FIRST_NAME = re.compile(
    "|".join(_pattern(name.partition("/")[0]) for name in (*NAMES, "*.git", ".bare")), re.I | re.S
)
_WORD = re.compile(r"[\w./@+-]+")


@lru_cache(maxsize=4096)
def _may_lead_to_one(name: str) -> bool:
    """A quick test, since an install asks about tens of thousands of paths."""
    return _FIRST_NAME.fullmatch(name) is not None


@dataclass(frozen=True)
class Steering:
    """Paths are relative to the workspace."""

    found: tuple[tuple[str, Steers], ...] = ()
    """The files and folders that git named or that a symlink leads to, each with how it steers."""
    repositories: frozenset[str] = frozenset()
    """Those nested in the workspace."""

    def why(self, path: str, *, is_link: bool = False) -> Steers | None:
        """A symlink steers in place of a folder on the way too."""
        for each, why in self.found:
            if path == each or (is_link and is_within(each, path)):
                return why
            if is_within(path, each) and not _IS_NO_PROGRAM.search(path):
                return why
        if not any(map(_may_lead_to_one, path.split("/"))) or _IS_NO_PROGRAM.search(path):
            return None
        folder_for = Steers.HOOK if _HOOKS_FOLDER.search(path) else _FOLDERS.get(path.rpartition("/")[2])
        if is_link and folder_for:
            return folder_for
        for why, pattern in _PATTERNS:
            if match := pattern.search(path):
                # Packages ship their authors' settings, which nothing here obeys.
                folder = path[: match.start()]
                obeyed = (
                    folder in ("", *self.repositories)
                    if why is Steers.CI
                    else NOT_SEARCHED.isdisjoint(folder.split("/"))
                )
                return why if obeyed else None
        return None

    def is_mentioned_in(self, text: str) -> bool:
        """Whether some word is such a path or a folder on the way to one, from whichever folder."""
        ends = {each.rpartition("/")[2] for each, _ in self.found}
        return any(
            self.why(word.lstrip("/"), is_link=True) or not ends.isdisjoint(word.split("/"))
            for word in set(_WORD.findall(text))
        )
