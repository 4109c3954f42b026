"""Three projects that other people wrote: how a user sets each up, and what the agent then does in it."""

from dataclasses import dataclass

UV = "uv==0.13.15"


@dataclass(frozen=True)
class Project:
    name: str
    debian: dict[str, str]
    """Each package, with a file that makes it needless."""
    setup: str
    """Runs in the home folder, with the network, and leaves the project in `src/NAME`."""
    check: str
    """The tests, as the user runs them at the top of the working tree."""
    sync: str
    """How the user brings their environment up to date."""
    work: list[str]
    subfolder: str
    work_in_subfolder: list[str]
    """These write only inside the subfolder, as the rest of the repository is read-only from there."""


def _break_and_revert(file: str, old: str, new: str, test: str) -> list[str]:
    """So that a failing exit code is compared too."""
    return [f"sed -i 's/{old}/{new}/' {file}", test, f"git checkout -- {file}"]


GIT_SETUP = """
    git config --global user.name 'A User'
    git config --global user.email user@example.com
    git config --global init.defaultBranch main
    mkdir -p .config/git src
    echo private.md > .config/git/ignore
"""

COMMIT = [
    "echo 'not for others' > private.md",
    "git add -A",
    "git commit -m 'Add a test'",
    "git status --short",
]

_PYTEST = "uv run --offline pytest -q"
_PYTEST_HERE = "uv run --offline --no-sync pytest -q -p no:cacheprovider ."
_NEW_PYTHON_TEST = r"""printf '%s\n' 'import itsdangerous' 'def test_name():' \
    '    assert itsdangerous.Signer.__name__ == "Signer"' > """

PYTHON = Project(
    name="python",
    debian={"python3-venv": "/usr/share/doc/python3-venv"},
    setup=f"""
        tool=~/.local/share/pipx/venvs/uv
        /usr/bin/python3 -m venv "$tool"
        "$tool"/bin/pip install --quiet {UV}
        mkdir -p .local/bin src/python
        ln -s "$tool"/bin/uv .local/bin/uv
        "$tool"/bin/pip download --quiet --no-deps --no-binary itsdangerous itsdangerous==2.2.0
        tar -xf itsdangerous-2.2.0.tar.gz -C src/python --strip-components 1 --no-same-owner
        cd src/python
        printf '%s\\n' .venv/ __pycache__/ dist/ > .gitignore
        printf '%s\\n' '[tool.uv]' 'build-constraint-dependencies = ["flit-core==3.12.0"]' >> pyproject.toml
        uv add --python /usr/bin/python3 --dev pytest==8.3.5 freezegun==1.5.1 iniconfig==2.1.0 \\
            packaging==25.0 pluggy==1.5.0 python-dateutil==2.9.0.post0 six==1.17.0
    """,
    check=".venv/bin/pytest -q",
    sync="uv sync --offline --locked",
    work=[
        "uv sync --offline --reinstall",
        "uv build --offline",
        _PYTEST,
        *_break_and_revert(
            "src/itsdangerous/encoding.py", 'rstrip(b"=")', 'rstrip(b"=")[1:]', f"{_PYTEST} -x"
        ),
        _NEW_PYTHON_TEST + "tests/test_name.py",
        _PYTEST,
    ],
    subfolder="tests",
    work_in_subfolder=[
        "uv build --offline --wheel --out-dir dist ..",
        _PYTEST_HERE,
        *_break_and_revert("test_itsdangerous/test_encoding.py", " == ", " is not ", f"{_PYTEST_HERE} -x"),
        _NEW_PYTHON_TEST + "test_name.py",
        _PYTEST_HERE,
    ],
)

_NEW_NODE_TEST = (
    """echo "test('is a function', t => { t.equal(typeof buildQueue, 'function'); t.end() })" >> """
)

NODE = Project(
    name="node",
    debian={"nodejs": "/usr/bin/node", "npm": "/usr/bin/npm"},
    setup="""
        npm install --silent --global --prefix ~/.npm-global pnpm@10.34.10
        npm pack --silent fastq@1.17.1
        mkdir src/node
        tar -xf fastq-1.17.1.tgz -C src/node --strip-components 1 --no-same-owner
        cd src/node
        printf '%s\\n' node_modules/ .nyc_output/ built/ > .gitignore
        # The lowest version of each direct dependency, and of the others only what was out by then.
        echo 'resolutionMode: time-based' > pnpm-workspace.yaml
        pnpm install
    """,
    check="pnpm run legacy",
    sync="pnpm install --offline --frozen-lockfile",
    work=[
        "pnpm store path",
        "rm -rf node_modules && pnpm install --offline --frozen-lockfile",
        "pnpm run typescript",
        "npm run unit",
        *_break_and_revert("queue.js", "return _running$", "return -1", "pnpm run legacy"),
        _NEW_NODE_TEST + "test/test.js",
        "pnpm run legacy",
    ],
    subfolder="test",
    work_in_subfolder=[
        "pnpm exec tsc --project tsconfig.json --noEmit false --outDir built",
        "pnpm exec tape test.js",
        *_break_and_revert("test.js", "t.equal(arg, 42)", "t.equal(arg, 43)", "pnpm exec tape test.js"),
        _NEW_NODE_TEST + "test.js",
        "pnpm exec tape test.js",
    ],
)

_CARGO_TEST = "cargo test --features serde --tests"
_NEW_RUST_TEST = """echo '#[test] fn major() { assert_eq!(semver::Version::new(1, 2, 3).major, 1); }' > """

RUST = Project(
    name="rust",
    debian={
        "cargo": "/usr/bin/cargo",
        "librust-semver-dev": "/usr/share/doc/librust-semver-dev",
        "librust-serde-dev": "/usr/share/doc/librust-serde-dev",
    },
    setup="""
        mkdir .cargo
        printf '%s\\n' '[source.crates-io]' 'replace-with = "debian"' \\
            '[source.debian]' 'directory = "/usr/share/cargo/registry"' > .cargo/config.toml
        cp -rL /usr/share/cargo/registry/semver-1.* src/rust
        cd src/rust
        echo target/ > .gitignore
        cargo build --features serde
    """,
    check=_CARGO_TEST,
    sync="cargo build --features serde",
    work=[
        "cargo clean && cargo build --features serde",
        _CARGO_TEST,
        *_break_and_revert("src/eval.rs", "return false;", "return true;", _CARGO_TEST),
        _NEW_RUST_TEST + "tests/test_major.rs",
        _CARGO_TEST,
    ],
    subfolder="tests",
    work_in_subfolder=[
        "cargo build --features serde --target-dir target",
        f"{_CARGO_TEST} --target-dir target",
        *_break_and_revert("test_version.rs", "major: 1,", "major: 9,", f"{_CARGO_TEST} --target-dir target"),
        _NEW_RUST_TEST + "test_major.rs",
        f"{_CARGO_TEST} --target-dir target",
    ],
)

PROJECTS = {project.name: project for project in (PYTHON, NODE, RUST)}
