"""A user's programs, caches and mirrors, through real sandboxes. Every credential holds the word SECRET."""

import asyncio
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.homes import fill, use_home
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES, open_box
from tests.support.sessions import scripted_launch

SHOWS_ITS_DATA = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{}"\n'
NODE = ".nvm/versions/node/v20"
FNM = ".local/share/fnm/node-versions/v18/installation"


def installations(home, elsewhere):
    """Each program needs a file that lies where its installer would put it."""
    pick = 'v=$(cat "{}"); exec "$(dirname "$0")/../versions/$v/bin/tool"'
    return {
        f"{NODE}/bin/by-nvm": Path("../lib/node_modules/a/cli.js"),
        f"{NODE}/lib/node_modules/a/cli.js": SHOWS_ITS_DATA.format("../b/data"),
        f"{NODE}/lib/node_modules/b/data": "nvm",
        f"{NODE}/etc/npmrc": "_authToken=SECRET\n",
        ".nvm/versions/node/v16/etc/npmrc": "_authToken=SECRET\n",
        ".pyenv/.git/config": "[remote 'a']\nurl = https://me:SECRET@127.0.0.1/a\n",
        "bin/server.pem": "PRIVATE KEY SECRET\n",
        ".local/state/fnm_multishells/1": home / FNM,
        f"{FNM}/bin/by-fnm": SHOWS_ITS_DATA.format("../lib/data"),
        f"{FNM}/lib/data": "fnm",
        ".pyenv/shims/by-pyenv": "#!/bin/sh\n" + pick.format("$HOME/.pyenv/version"),
        ".pyenv/version": "3.9",
        ".pyenv/versions/3.9/bin/tool": "#!/bin/sh\necho 3.9",
        ".asdf/shims/by-asdf": "#!/bin/sh\n" + pick.format("../.tool-versions"),
        ".tool-versions": "2",
        ".asdf/versions/2/bin/tool": "#!/bin/sh\necho $ASDF_NODEJS_VERSION",
        ".local/bin/by-pipx": home / "tools/venvs/a/bin/a",
        "tools/venvs/a/bin/a": f"#!{home}/tools/venvs/a/bin/python\nimport only_here",
        ".local/bin/by-pip-user": f"#!{sys.base_prefix}/bin/python3\nimport users_own",
        f".local/lib/python3.{sys.version_info.minor}/site-packages/users_own.py": "print('pip --user')",
        ".local/bin/by-wrapper": '#!/bin/sh\nexec "$HOME/.local/share/an app/bin/run" "$@"',
        ".local/share/an app/bin/run": SHOWS_ITS_DATA.format("../share/data"),
        ".local/share/an app/share/data": "wrapped",
        ".local/share/pnpm/by-pnpm": SHOWS_ITS_DATA.format("global/5/data"),
        ".local/share/pnpm/global/5/data": "pnpm",
        ".cargo/bin/by-cargo": "#!/bin/sh\necho cargo",
        "bin/by-link": Path("../Documents/script"),
        "Documents/script": "#!/bin/sh\necho linked",
        "bin/by-archive": home / "Downloads/zig-0.13/zig",
        "Downloads/zig-0.13/zig": SHOWS_ITS_DATA.format("std/data"),
        "Downloads/zig-0.13/std/data": "unpacked",
        f"{NODE}/bin/by-npm-link": Path("../lib/node_modules/c/cli.js"),
        f"{NODE}/lib/node_modules/c": home / "code/c",
        "code/c/cli.js": SHOWS_ITS_DATA.format("data"),
        "code/c/data": "linked package",
        "bin/by-shebang": f"#!{elsewhere}/lang/bin/lang\n",
        elsewhere / "lang/bin/lang": Path(shutil.which("echo")),
        elsewhere / "prefix/bin/by-prefix": SHOWS_ITS_DATA.format("../share/data"),
        elsewhere / "prefix/share/data": "prefix",
        "conda/bin/by-conda": SHOWS_ITS_DATA.format("../ssl/data"),
        "conda/conda-meta/history": "",
        "conda/ssl/data": "conda",
        ".local/share/uv/python/cpython/bin/python": "#!/bin/sh\necho uv",
        "built/bin/python3": SHOWS_ITS_DATA.format("../lib/python3.12/os.py"),
        "built/lib/python3.12/os.py": "built from source",
        "workspace/.venv/pyvenv.cfg": f"home = {home}/built/bin\n",
        "workspace/.venv/bin/python": home / "built/bin/python3",
    }


PRIVATE = """
    .local/share/notes/a .local/share/by-pipx/history .local/state/a .cargo/credentials.toml Documents/letter
    bin/.env bin/deploy/id_ed25519 conda/etc/prod.env built/notes tools/notes .config/other/a
    Documents/share/a Downloads/a code/other/a
"""
PATH = f"""{NODE}/bin .local/state/fnm_multishells/1/bin .pyenv/shims .asdf/shims .local/bin missing
    .local/share/pnpm .cargo/bin bin ../elsewhere/prefix/bin conda/bin"""
COMMANDS = [
    *(f"by-{name}" for name in ("nvm", "fnm", "pyenv", "asdf", "pipx", "pip-user", "wrapper", "pnpm")),
    *(f"by-{name}" for name in ("cargo", "link", "shebang", "prefix", "conda", "archive", "npm-link")),
    "~/.local/share/uv/python/cpython/bin/python",
    ".venv/bin/python",
    "command -v by-fnm; echo ${PATH%%:/usr/*}",
    "date -d @0 +%H",
]
SEARCH = "grep -rs SECRET ~ ~/../elsewhere; env | grep SECRET"


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """What each command printed in the user's shell, and in one sandbox."""
    top = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        home = use_home(patch, top / "home")
        venv = home / "tools/venvs/a"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        fill(next(venv.glob("lib/*/site-packages")), {"only_here.py": "print('pipx')"})
        fill(home, installations(home, top / "elsewhere") | dict.fromkeys(PRIVATE.split(), "SECRET"))
        entries = [os.path.normpath(home / entry) for entry in PATH.split()]
        patch.setenv("PATH", ":".join([*entries, os.environ["PATH"]]))
        patch.setenv("ASDF_NODEJS_VERSION", "22")
        patch.setenv("TZ", "UTC-9")

        async def confined():
            async with open_box("local", home) as box:
                return {command: (await box.run(command)).text for command in (*COMMANDS, SEARCH)}

        run = partial(subprocess.run, cwd=home / "workspace", capture_output=True, text=True)
        plain = {command: run(["bash", "-c", command]).stdout for command in (*COMMANDS, SEARCH)}
        return plain, asyncio.run(confined())


@pytest.mark.parametrize("command", COMMANDS)
def test_what_runs_in_the_users_shell_prints_the_same_in_the_sandbox(printed, command):
    plain, confined = printed
    assert confined[command] == plain[command] != ""


def test_programs_bring_no_more_of_the_home_than_they_need(printed):
    plain, confined = printed
    assert len(plain[SEARCH].splitlines()) == len(PRIVATE.split()) + 4
    assert confined[SEARCH] == ""


CACHES = """
    .cache/pip .cache/uv .npm .local/share/pnpm/store .cargo/registry .cargo/git go/pkg/mod .cache/go-build
    .m2/repository .cache/pre-commit .cache/yarn .cache/node/corepack .cache/pypoetry .gradle/caches
"""


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_caches_and_config_come_along_and_the_users_copies_stay_as_they_were(
    kind, tmp_path, monkeypatch
):
    home = use_home(monkeypatch, tmp_path / "home")
    token = "//127.0.0.1/:_authToken=SECRET\n"
    files = {f"{cache}/{name}": "old" for cache in CACHES.split() for name in ("a/kept", "removed")}
    files |= {
        "dotfiles/npmrc": f"{token}fund=false\n",
        "dotfiles/config/pip/pip.conf": f"[global]\nfind-links=file://{home}/my%20wheels\ncert=~/ca.crt",
        "dotfiles/config/other": "SECRET",
        "my wheels/a.whl": "wheel ",
        "ca.crt": "certificate",
        ".cargo/config.toml": "[source.a]\ndirectory = 'vendor'\n[registry]\ntoken = 'SECRET'",
        "vendor/a": "crate ",
        "workspace/.npmrc": f"{token}save-exact=true\n",
    }
    fill(home, files | {".npmrc": Path("dotfiles/npmrc"), ".config": Path("dotfiles/config")})
    monkeypatch.setenv("PRE_COMMIT_HOME", str(home / ".cache/pre-commit"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "not yet made"))
    files.pop(".cache/uv/a/kept")
    caches = " ".join(cache for cache in CACHES.split() if cache != ".cache/uv")
    async with open_box(kind, home) as box:
        change = 'echo new >> "$c/a/kept"; rm "$c/removed"; touch "$c/added"; cat "$c/a/kept"'
        assert set((await box.say(f"(cd; set -e; for c in {caches}; do {change}; done)")).split()) == {
            "oldnew"
        }
        assert await box.say('echo made > "$UV_CACHE_DIR/a"; cat "$UV_CACHE_DIR/a"') == "made"
        assert await box.say("cat ~/.npmrc .npmrc") == "fund=false\nsave-exact=true"
        assert await box.say("cat ~/my*/a.whl ~/vendor/a ~/ca.crt") == "wheel crate certificate"
        assert "find-links" in await box.say("cat ~/.config/pip/pip.conf")
        assert (await box.run("touch ~/vendor/b")).code == 1
        assert (await box.run("grep -Rs SECRET ~")).text == ""
    assert {name: (home / name).read_text() for name in files} == files
    assert list(home.rglob("added")) == [] and not (tmp_path / "not yet made").exists()


@needs("cargo", "git")
async def test_cargo_builds_from_the_users_cache(tmp_path, monkeypatch):
    path, rustup = os.environ["PATH"], os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    home = use_home(monkeypatch, tmp_path / "home")
    monkeypatch.setenv("PATH", path)
    monkeypatch.setenv("RUSTUP_HOME", rustup)
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    fill(tmp_path / "far", {"Cargo.toml": package.format("far"), "src/lib.rs": "pub const N: u8 = 7;"})
    manifest = package.format("near") + f'[dependencies]\nfar = {{ git = "file://{tmp_path}/far" }}'
    fill(home / "workspace", {"Cargo.toml": manifest, "src/lib.rs": "pub const N: u8 = far::N;"})
    commit = "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a"
    subprocess.run(f"{commit}; cd ~/workspace; cargo fetch -q", shell=True, cwd=tmp_path / "far", check=True)
    shutil.rmtree(tmp_path / "far")
    async with open_box("local", home) as box:
        assert await box.say("cargo check --quiet --offline") == ""


@needs("npm")
async def test_npm_has_nothing_to_warn_about(tmp_path, monkeypatch):
    path = os.environ["PATH"]
    home = use_home(monkeypatch, tmp_path / "home")
    monkeypatch.setenv("PATH", path)
    fill(home, {".npmrc": "registry=http://me:SECRET@127.0.0.1:9/\n_authToken=${NPM_TOKEN}\n"})
    async with open_box("local", home) as box:
        assert await box.say("npm config get registry") == "http://127.0.0.1:9/"


async def test_a_write_to_a_cache_outside_the_home_is_no_finding(hub, tmp_path, monkeypatch):
    home, cache = use_home(monkeypatch, tmp_path / "home"), f"/cache-{os.getpid()}"
    monkeypatch.setenv("GOCACHE", cache)
    session = await hub.start(scripted_launch(home, 'touch "$GOCACHE/a"', attended=False, mode="auto"))
    await session.settled()
    (command,) = session.state.commands
    assert (command.ended.exit_code, command.findings, command.needs) == (0, (), ())
    assert not os.path.exists(cache)


class Mirror(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.seen.append((self.path, self.headers["authorization"]))


@pytest.fixture
def mirror(tmp_path):
    (folder := tmp_path / "mirror/tiny").mkdir(parents=True)
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "x = 1")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Mirror, directory=folder.parent)) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


async def test_pip_installs_from_the_users_mirror_without_their_login(hub, mirror, tmp_path, monkeypatch):
    pytest.importorskip("pip")
    home, host = use_home(monkeypatch, tmp_path / "home"), f"127.0.0.1:{mirror.server_port}"
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    fill(home, {".config/pip/pip.conf": f"[global]\nindex-url = http://me:SECRET@{host}/\n"})
    install = "python -m pip install --no-compile --target site tiny"
    session = await hub.start(
        scripted_launch(home, install, attended=False, mode="auto", network="ask", allow_host=(host,))
    )
    await session.settled()
    (command,) = session.state.commands
    assert (command.ended.exit_code, session.state.status) == (0, "idle")
    assert (command.findings, command.needs) == ((), ())
    assert (home / "workspace/site/tiny.py").read_text() == "x = 1"
    assert mirror.seen == [("/tiny/", None), ("/tiny/tiny-1-py3-none-any.whl", None)]
