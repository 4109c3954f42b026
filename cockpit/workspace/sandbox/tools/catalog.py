"""What is known about each tool: where it is installed, where it caches and where its config lies.

A place is a path that starts with `~`, `/` or a variable. It does not apply while its variable is unset,
unless `DEFAULTS` gives that variable a value.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Format = Literal["ini", "npmrc", "toml", "yaml", "xml", "yarnrc"]

DEFAULTS = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_CONFIG_DIRS": "/etc/xdg",
    "ASDF_DATA_DIR": "~/.asdf",
    "CARGO_HOME": "~/.cargo",
    "FNM_DIR": "$XDG_DATA_HOME/fnm",
    "GOENV": "$XDG_CONFIG_HOME/go/env",
    "GOPATH": "~/go",
    "GRADLE_USER_HOME": "~/.gradle",
    "MISE_DATA_DIR": "$XDG_DATA_HOME/mise",
    "NVM_DIR": "~/.nvm",
    "PIPX_HOME": "$XDG_DATA_HOME/pipx",
    "PNPM_HOME": "$XDG_DATA_HOME/pnpm",
    "PYENV_ROOT": "~/.pyenv",
    "PYTHONUSERBASE": "~/.local",
    "RBENV_ROOT": "~/.rbenv",
    "RUSTUP_HOME": "~/.rustup",
    "SDKMAN_DIR": "~/.sdkman",
    "UV_PYTHON_INSTALL_DIR": "$XDG_DATA_HOME/uv/python",
    "UV_TOOL_DIR": "$XDG_DATA_HOME/uv/tools",
    "VOLTA_HOME": "~/.volta",
}


@dataclass(frozen=True)
class Cache:
    default: str
    variable: str = ""
    """Moves it, and wins over `key`."""
    key: str = ""
    """The setting in the tool's config that moves it."""


@dataclass(frozen=True)
class KnownTool:
    installed: str = ""
    """Places that hold only programs, to show whole. The last part of one may be a glob."""
    caches: tuple[Cache, ...] = ()
    configs: Mapping[str, Format] = field(default_factory=dict)
    """The weakest first."""
    credentials: str = ""
    """Places to hide, should a folder around them be shown."""
    variables: str = ""
    """A pattern for the names of those that come along."""
    host_variables: str = ""
    """Likewise, for those that make sense only with this machine's programs."""


TOOLS = {
    "python": KnownTool(
        installed="""$PYENV_ROOT $VIRTUAL_ENV $PYTHONUSERBASE/lib/python* $PIPX_HOME/venvs $PIPX_HOME/shared
            ~/.local/pipx/venvs ~/.local/pipx/shared ~/.local/bin""",
        credentials="~/.rye/credentials",
        host_variables=r"PYENV_(ROOT|VERSION|VIRTUAL_ENV)|VIRTUAL_ENV|PYTHON(USERBASE|PATH|UTF8)|PIPX_\w+",
    ),
    "conda": KnownTool(installed="$CONDA_PREFIX", host_variables=r"CONDA_\w+|MAMBA_(EXE|ROOT_PREFIX)"),
    "pip": KnownTool(
        caches=(Cache("$XDG_CACHE_HOME/pip", "PIP_CACHE_DIR", "cache-dir"),),
        configs={
            "$XDG_CONFIG_DIRS/pip/pip.conf": "ini",
            "/etc/pip.conf": "ini",
            "~/.pip/pip.conf": "ini",
            "$XDG_CONFIG_HOME/pip/pip.conf": "ini",
            "$VIRTUAL_ENV/pip.conf": "ini",
            "$CONDA_PREFIX/pip.conf": "ini",
            "$PIP_CONFIG_FILE": "ini",
        },
        variables=r"PIP_\w+",
    ),
    "uv": KnownTool(
        installed="$UV_PYTHON_INSTALL_DIR $UV_TOOL_DIR/* $XDG_CONFIG_HOME/uv/.python-version",
        caches=(Cache("$XDG_CACHE_HOME/uv", "UV_CACHE_DIR", "cache-dir"),),
        configs={
            "/etc/uv/uv.toml": "toml",
            "$XDG_CONFIG_DIRS/uv/uv.toml": "toml",
            "$XDG_CONFIG_HOME/uv/uv.toml": "toml",
            "$UV_CONFIG_FILE": "toml",
        },
        credentials="$XDG_DATA_HOME/uv/credentials $UV_CREDENTIALS_DIR",
        variables=r"UV_(?!PYTHON$)\w+",
        host_variables="UV_PYTHON",
    ),
    "poetry": KnownTool(
        caches=(Cache("$XDG_CACHE_HOME/pypoetry", "POETRY_CACHE_DIR", "cache-dir"),),
        configs={"$XDG_CONFIG_HOME/pypoetry/config.toml": "toml"},
        variables=r"POETRY_\w+",
    ),
    "pre-commit": KnownTool(
        caches=(Cache("$XDG_CACHE_HOME/pre-commit", "PRE_COMMIT_HOME"),), variables=r"PRE_COMMIT_\w+|SKIP"
    ),
    "node": KnownTool(
        installed="""$NVM_DIR/versions $NVM_DIR/alias $NVM_DIR/nvm.sh $NVM_DIR/nvm-exec $FNM_DIR ~/.nodenv
            $VOLTA_HOME/bin $VOLTA_HOME/tools $VOLTA_HOME/layout.v* ~/.bun/bin ~/.deno/bin""",
        caches=(Cache("$XDG_CACHE_HOME/node/corepack", "COREPACK_HOME"), Cache("$XDG_CACHE_HOME/node-gyp")),
        variables=r"COREPACK_\w+|NODE_(EXTRA_CA_CERTS|ENV)",
        host_variables=r"NVM_\w+|FNM_\w+|VOLTA_\w+|NODENV_(ROOT|VERSION)|NODE_(PATH|OPTIONS)|BUN_INSTALL",
    ),
    "npm": KnownTool(
        caches=(Cache("~/.npm", "NPM_CONFIG_CACHE", "cache"),),
        configs={
            "/etc/npmrc": "npmrc",
            "/usr/etc/npmrc": "npmrc",
            "/usr/local/etc/npmrc": "npmrc",
            "$NPM_CONFIG_GLOBALCONFIG": "npmrc",
            "~/.npmrc": "npmrc",
            "$NPM_CONFIG_USERCONFIG": "npmrc",
        },
        variables=r"(?i:npm_config_)\w+",
    ),
    "pnpm": KnownTool(
        caches=(Cache("$PNPM_HOME"), Cache("$XDG_CACHE_HOME/pnpm", "PNPM_CONFIG_CACHE_DIR", "cache-dir")),
        configs={"$XDG_CONFIG_HOME/pnpm/rc": "npmrc", "$XDG_CONFIG_HOME/pnpm/config.yaml": "yaml"},
        variables=r"PNPM_HOME|(?i:pnpm_config_)\w+",
    ),
    "yarn": KnownTool(
        caches=(Cache("$XDG_CACHE_HOME/yarn", "YARN_CACHE_FOLDER", "cache-folder"), Cache("~/.yarn/berry")),
        configs={"~/.yarnrc": "yarnrc", "~/.yarnrc.yml": "yaml"},
        variables=r"YARN_\w+",
    ),
    "cargo": KnownTool(
        installed="$RUSTUP_HOME $CARGO_HOME/bin $CARGO_HOME/env",
        caches=(
            Cache("$CARGO_HOME/registry"),
            Cache("$CARGO_HOME/git"),
            Cache("$CARGO_BUILD_TARGET_DIR", "CARGO_TARGET_DIR", "target-dir"),
        ),
        configs={"$CARGO_HOME/config.toml": "toml", "$CARGO_HOME/config": "toml"},
        credentials="$CARGO_HOME/credentials $CARGO_HOME/credentials.toml",
        variables=r"CARGO_\w+|RUST(DOC)?FLAGS|RUST_BACKTRACE",
        host_variables=r"RUSTUP_\w+|RUSTC(_WRAPPER)?",
    ),
    "go": KnownTool(
        installed="$GOROOT $GOPATH/bin ~/.goenv",
        caches=(
            Cache("$GOPATH/pkg/mod", "GOMODCACHE", "GOMODCACHE"),
            Cache("$GOPATH/pkg/sumdb"),
            Cache("$XDG_CACHE_HOME/go-build", "GOCACHE", "GOCACHE"),
        ),
        configs={"$GOENV": "npmrc"},
        variables=r"GO(111MODULE|AMD64|ARCH|ARM|BIN|CACHE|DEBUG|ENV|EXPERIMENT|FLAGS|INSECURE|MODCACHE"
        r"|NOPROXY|NOSUMDB|OS|PATH|PRIVATE|PROXY|SUMDB|TOOLCHAIN|VCS|WORK)|CGO_\w+",
        host_variables=r"GOROOT|GOENV_(ROOT|VERSION)",
    ),
    "java": KnownTool(installed="$JAVA_HOME $SDKMAN_DIR/candidates", host_variables=r"JAVA_HOME|SDKMAN_DIR"),
    "maven": KnownTool(
        installed="$MAVEN_HOME $M2_HOME",
        caches=(Cache("~/.m2/repository", key="localRepository"), Cache("~/.m2/wrapper")),
        configs={
            "/etc/maven/settings.xml": "xml",
            "$MAVEN_HOME/conf/settings.xml": "xml",
            "$M2_HOME/conf/settings.xml": "xml",
            "~/.m2/settings.xml": "xml",
            "~/.m2/toolchains.xml": "xml",
        },
        variables=r"MAVEN_(OPTS|ARGS)",
        host_variables=r"MAVEN_HOME|M2_HOME",
    ),
    "gradle": KnownTool(
        caches=tuple(Cache(f"$GRADLE_USER_HOME/{name}") for name in ("caches", "wrapper", "jdks")),
        variables=r"GRADLE_(USER_HOME|OPTS)",
    ),
    "ccache": KnownTool(caches=(Cache("$XDG_CACHE_HOME/ccache", "CCACHE_DIR"),), variables="CCACHE_DIR"),
    "asdf": KnownTool(installed="$ASDF_DATA_DIR $ASDF_DIR ~/.asdfrc", host_variables=r"ASDF_\w+"),
    "mise": KnownTool(
        installed="$MISE_DATA_DIR ~/.local/state/mise/trusted-configs",
        configs={"$XDG_CONFIG_HOME/mise/config.toml": "toml"},
        host_variables=r"MISE_\w+",
    ),
    "others": KnownTool(
        installed="$RBENV_ROOT ~/.ghcup /home/linuxbrew/.linuxbrew",
        variables=r"TZ|XDG_(CACHE_HOME|CONFIG_HOME|DATA_HOME|CONFIG_DIRS)"
        r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CA(INFO|PATH)|NIX_SSL_CERT_FILE",
        host_variables=r"LANG|LANGUAGE|LC_\w+|LOCALE_ARCHIVE|RBENV_(ROOT|VERSION)|GEM_(HOME|PATH)"
        r"|CC|CXX|(C|CXX|CPP|LD)FLAGS|(LD_LIBRARY|PKG_CONFIG)_PATH",
    ),
}

VERSION_FILES = """
    .python-version .node-version .nvmrc .tool-versions .ruby-version .go-version .java-version
    rust-toolchain rust-toolchain.toml
"""
"""Version managers look for these in the home and in each folder above the project."""

PROJECT_CONFIGS: Mapping[str, Format] = {
    ".npmrc": "npmrc",
    ".yarnrc": "yarnrc",
    ".yarnrc.yml": "yaml",
    ".cargo/config.toml": "toml",
    ".cargo/config": "toml",
    ".mvn/settings.xml": "xml",
    ".venv/pip.conf": "ini",
    "pip.conf": "ini",
    "poetry.toml": "toml",
    "uv.toml": "toml",
}
"""In the project, or in a folder above it."""

INSTALLED_CONFIGS: Mapping[str, Format] = {
    "pip.conf": "ini",
    "etc/npmrc": "npmrc",
    "conf/settings.xml": "xml",
}
"""In an installation's own folder."""

CONFIG_NAMES: Mapping[str, Format] = {
    path.rpartition("/")[2]: format
    for path, format in {**PROJECT_CONFIGS, **INSTALLED_CONFIGS, ".condarc": "yaml"}.items()
    if not path.startswith(".cargo/")
}
"""Wherever else they turn up."""

NAMES_A_PATH = re.compile(
    r"""(?ix) (^|[-_])
    (find.links | index(.url)? | url | constraints? | registry | directory | paths | goproxy
    | cert(.file|.dir)? | ca.?(file|info|path|bundle|certs) | locale.archive | ld.library.path)$"""
)
"""The settings and variables whose local paths are shown."""

WHOLE_INSTALLATION = ("pyvenv.cfg", "conda-meta", "Cellar", "pkg/tool", "lib/jvm.cfg", "bin/m2.conf")
"""A folder that holds one of these is an environment, Homebrew, Go, a JDK or Maven, and nothing else."""

LIBRARY_FOLDERS = ("lib", "lib32", "lib64", "libexec", "include")

SHARED_BY_ALL = """
    ~ ~/.local ~/.local/share ~/.local/state ~/.config ~/.cache
    $XDG_DATA_HOME $XDG_CONFIG_HOME $XDG_CACHE_HOME $XDG_RUNTIME_DIR /run /var/lib /tmp /srv /mnt /media
"""
"""Every program keeps data here, so neither these nor a folder above them is ever shown whole."""
