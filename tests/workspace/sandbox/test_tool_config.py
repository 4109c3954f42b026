"""What `find_tools` makes of the user's config. Every credential here holds the word SECRET."""

import configparser
import os
import tomllib
from pathlib import Path

import pytest
import yaml

from cockpit.workspace.sandbox.tools import find_tools
from tests.support.homes import fill, use_home

CONFIGS = {
    ".config/pip/pip.conf": (
        "[global]\n# old: https://me:SECRET@127.0.0.1/\nindex-url = https://me:SE@CRET@127.0.0.1/simple\n"
        "extra-index-url =\n  https://SECRET@127.0.0.2/a\n  https://127.0.0.3/b?token=SECRET\n"
        "client-cert = /SECRET.pem\nproxy = me:SECRET@127.0.0.1:1\n[install]\nuser = true\n",
        ["index-url = https://127.0.0.1/simple", "https://127.0.0.2/a", "127.0.0.3/b", "user = true"],
    ),
    ".pip/pip.conf": (
        "\ufeff[global]\r\nindex-url: http://me:SECRET/x@127.0.0.1:8/a%20b\r\n",
        ["index-url = http://127.0.0.1:8/a%20b\n"],
    ),
    ".config/pypoetry/config.toml": (
        'a = "https://dl.cloudsmith.io/aSECRET123456789/org/repo/"\nb = "https://127.0.0.1/s?sig=SECRET"\n'
        'c = "https://127.0.0.1/t/ab-SECRET-1234-5678/x"\nd = "ghp_SECRETSECRET"\nmytoken = "SECRET"\n'
        'e = "--password SECRET -v"\nf = "https://dl.cloudsmith.io/public/org/repo/"\n',
        ["io/hidden/org/repo/", "/t/hidden/x", 'e = " -v"', "io/public/org/repo/"],
    ),
    ".config/uv/uv.toml": (
        'publish-token = "SECRET"\nkeyring-provider = "SECRET"\n[[index]]\nname = "a" # SECRET\n'
        'url = "https://me:SECRET@127.0.0.1/simple"\nauthenticate = "SECRET"\ndefault = true\n',
        ['url = "https://127.0.0.1/simple"', "default = true"],
    ),
    ".npmrc": (
        "registry=https://127.0.0.1/npm/ ; SECRET\n  //127.0.0.1/:_authToken=SECRET\n_auth = SECRET\nSECRET\n"
        "//127.0.0.1:8/a/:_password=SECRET\n//127.0.0.1/:username=SECRET\n//127.0.0.1/:tokenHelper=/SECRET\n"
        'key="SECRET"\n@auth:registry=http://127.0.0.1:8/@auth/\ninit-author-name=Ann\nca[]="a"\nca[]="b"\n',
        [
            "registry=https://127.0.0.1/npm/\n",
            "@auth:registry=http://127.0.0.1:8/@auth/\n",
            "init-author-name=Ann",
            'ca[]="a"\nca[]="b"',
        ],
    ),
    ".config/pnpm/rc": ("//127.0.0.1/:_authToken=SECRET\nsave-exact=true\n", ["save-exact=true"]),
    ".yarnrc": (
        'registry "https://127.0.0.1/"\n"//127.0.0.1/:_authToken" SECRET\n',
        ['"https://127.0.0.1/"'],
    ),
    ".yarnrc.yml": (
        "npmScopes:\n  auth:\n    npmRegistryServer: https://127.0.0.1\n    npmAuthIdent: SECRET\n",
        ['"npmRegistryServer": "https://127.0.0.1"'],
    ),
    ".cargo/config.toml": (
        '[registry]\ntoken = "SECRET"\nglobal-credential-providers = ["SECRET"]\n[credential-alias]\n'
        'a = "SECRET"\n[registries.auth]\nindex = "sparse+https://127.0.0.1/"\n'
        'credential-provider = "SECRET"\n'
        '[env]\nAPI_KEY = "SECRET"\nDATABASE_URL = "SECRET"\nSENTRY_DSN = { value = "SECRET" }\n'
        '[source.a]\ngit = "ssh://git@127.0.0.1/a"\n',
        ['index = "sparse+https://127.0.0.1/"', "ssh://git@127.0.0.1/a"],
    ),
    ".config/go/env": (
        "GOPROXY=https://me:SECRET@127.0.0.1,https://127.0.0.2|direct\nGOAUTH=SECRET\nGOFLAGS=-mod=mod\n",
        ["GOPROXY=https://127.0.0.1,https://127.0.0.2|direct\n", "GOFLAGS=-mod=mod\n"],
    ),
    ".m2/settings.xml": (
        '<settings xmlns="urn:maven"><!-- SECRET --><servers><server><id>SECRET</id></server></servers>'
        "<mirrors><mirror><url>https://me:SECRET@127.0.0.1/m</url></mirror></mirrors><profiles><profile>"
        "<properties><gpg.passphrase>SECRET</gpg.passphrase><sonar.login>SECRET</sonar.login></properties>"
        "</profile></profiles></settings>",
        ['<settings xmlns="urn:maven">', "<url>https://127.0.0.1/m</url>"],
    ),
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    return use_home(monkeypatch, tmp_path / "home")


@pytest.fixture
def workspace(home):
    (home / "project").mkdir()
    return home / "project"


@pytest.mark.parametrize("name", CONFIGS)
def test_config_keeps_its_mirrors_and_loses_its_credentials(home, workspace, name):
    text, kept = CONFIGS[name]
    fill(home, {name: text})
    tools = find_tools(workspace, programs=False)
    shown = tools.files[home / name].decode()
    assert "CRET" not in shown and tools.notices == ()
    assert [part for part in kept if part not in shown] == []
    readers = {
        ".toml": tomllib.loads,
        ".yml": yaml.safe_load,
        ".conf": configparser.ConfigParser().read_string,
    }
    readers.get(Path(name).suffix, str)(shown)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".config/pip/pip.conf", b"index-url = https://me:SECRET@127.0.0.1"),
        (".cargo/config.toml", b"token = SECRET"),
        (".m2/settings.xml", b"<settings><password>SECRET"),
        (".yarnrc.yml", b"a: [SECRET"),
        (".yarnrc", b'a "SECRET'),
        (".npmrc", "_authToken=SECRET".encode("utf-16")),
        (".npmrc", b"a=SECRET\n" * 200_000),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_parsed_is_left_out_with_a_notice(home, workspace, name, content):
    fill(home, {name: ""})
    (home / name).write_bytes(content)
    tools = find_tools(workspace, programs=False)
    assert home / name not in tools.files
    (notice,) = tools.notices
    assert str(home / name) in notice and "SECRET" not in notice


def test_config_is_read_as_leniently_as_its_tool_reads_it(home, workspace):
    fill(home, {".npmrc": "", ".pip/pip.conf": ""})
    (home / ".npmrc").write_bytes(b"# caf\xe9\nregistry=https://127.0.0.1/\n")
    (home / ".pip/pip.conf").write_bytes(b"[global]\rindex-url = https://127.0.0.1/\r")
    files = find_tools(workspace, programs=False).files
    assert all(b"https://127.0.0.1/\n" in files[home / name] for name in (".npmrc", ".pip/pip.conf"))


def test_variables_come_along_without_credentials(workspace, monkeypatch):
    kept = {"TZ": "Asia/Tokyo", "LC_TIME": "C", "npm_config_save_exact": "true", "GOPRIVATE": "a/*"}
    cleaned = {
        "PIP_INDEX_URL": ("https://me:SECRET@127.0.0.1/s", "https://127.0.0.1/s"),
        "UV_INDEX": ("a=https://SECRET@127.0.0.1/s", "a=https://127.0.0.1/s"),
        "MAVEN_OPTS": ("-Xmx1g -Dhttp.proxyPassword=SECRET", "-Xmx1g "),
    }
    dropped = """UV_INDEX_A_USERNAME UV_INDEX_A_PASSWORD npm_config__authToken NPM_CONFIG__AUTH
        CARGO_REGISTRIES_A_TOKEN CARGO_REGISTRY_CREDENTIAL_PROVIDER POETRY_PYPI_TOKEN_PYPI GOAUTH NPM_TOKEN
        UV_PUBLISH_TOKEN
        POETRY_HTTP_BASIC_A_USERNAME YARN_NPM_AUTH_IDENT COREPACK_NPM_TOKEN GOOGLE_CLOUD_PROJECT PIP_PROXY"""
    given = (
        kept | {name: pair[0] for name, pair in cleaned.items()} | dict.fromkeys(dropped.split(), "SECRET")
    )
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    variables = find_tools(workspace, programs=True).variables
    assert "SECRET" not in str(variables)
    assert variables.items() >= (kept | {name: pair[1] for name, pair in cleaned.items()}).items()


@pytest.mark.parametrize(
    ("files", "variables", "cache"),
    [
        ({}, {"XDG_CACHE_HOME": "~/moved"}, "moved/pre-commit"),
        ({}, {"CARGO_HOME": "~/moved"}, "moved/registry"),
        ({}, {"npm_config_cache": "~/moved"}, "moved"),
        ({}, {"GOPATH": "~/moved:~/second"}, "moved/pkg/mod"),
        ({".npmrc": "cache=${HOME}/moved"}, {}, "moved"),
        ({".npmrc": "store-dir=~/moved"}, {}, "moved"),
        ({".config/pnpm/config.yaml": "storeDir: ~/moved"}, {}, "moved"),
        ({".pip/pip.conf": "[global]\ncache_dir = ~/moved"}, {}, "moved"),
        ({".config/uv/uv.toml": 'cache-dir = "~/other"'}, {"UV_CACHE_DIR": "~/moved"}, "moved"),
        ({".config/go/env": "GOPATH=~/moved"}, {}, "moved/pkg/mod"),
        ({".m2/settings.xml": "<a><localRepository>${user.home}/moved</localRepository></a>"}, {}, "moved"),
    ],
)
def test_a_cache_is_found_where_it_was_moved(home, workspace, monkeypatch, files, variables, cache):
    fill(home, {**files, f"{cache}/entry": "", "other/entry": ""})
    for name, value in variables.items():
        monkeypatch.setenv(name, value.replace("~", str(home)))
    assert find_tools(workspace, programs=False).caches == (home / cache,)


def test_nothing_that_the_agent_can_write_has_a_say(home, workspace, monkeypatch):
    named = f"[global]\nfind-links = {home}/private\ncache-dir = {home}/private\n"
    fill(
        home, {"private/bin/python": "#!/bin/sh\n", "private/lib/notes": "", "private/npmrc": "_auth=1\nx=y"}
    )
    fill(workspace, {"pip.conf": named, ".venv/pip.conf": named, "bin/a": f"#!{home}/private/bin/python\n"})
    fill(workspace, {".venv/pyvenv.cfg": f"home = {home}/private/bin\n"})
    fill(home, {".pip/pip.conf": workspace / "pip.conf", "bin/a": workspace / "bin/a"})
    fill(workspace, {"tools": home / "private/bin", ".npmrc": home / "private/npmrc"})
    monkeypatch.setenv("VIRTUAL_ENV", str(workspace / ".venv"))
    monkeypatch.setenv("PATH", f"{home}/bin:{workspace}/bin:{workspace}/tools:/usr/bin")
    tools = find_tools(workspace, programs=True)
    assert [path for path in (*tools.shared, *tools.caches) if home in path.parents] == [home / "bin"]
    assert workspace / ".npmrc" not in tools.files


@pytest.mark.parametrize("folder", ["", ".config", ".local/share", ".ssh", ".."])
def test_no_setting_brings_a_folder_that_holds_other_things(home, workspace, monkeypatch, folder):
    fill(home, {".config/a": "", ".local/share/a": "", ".ssh/a": ""})
    for name in ("PIP_CACHE_DIR", "PIP_FIND_LINKS", "PATH", "PYENV_ROOT"):
        monkeypatch.setenv(name, str(home / folder))
    tools = find_tools(workspace, programs=True)
    assert [path for path in (*tools.shared, *tools.caches) if path.is_relative_to(home.parent)] == []


def test_a_fifo_or_a_loop_of_links_stops_nothing(home, workspace, monkeypatch):
    fill(home, {"bin/a": home / "bin/b", "bin/b": home / "bin/a", ".pip": home / ".pip"})
    for path in (home / ".npmrc", workspace / ".npmrc", home / "bin/pipe"):
        os.mkfifo(path, 0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{home}/bin/a")
    assert home / "bin" in find_tools(workspace, programs=True).shared
