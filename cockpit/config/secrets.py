"""The one definition of what is secret, for the sandbox, the policy, findings, diffs and `check`.

Nothing here looks at a file system. A false alarm is a fault too, so templates (`.env.example`), public keys,
source files and what lies in a library are not secrets.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache


def any_of(patterns: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(translate(pattern) for pattern in patterns.split()), flags)


IN_HOME = tuple(
    """
    .ssh .gnupg .aws .azure .kube .oci .password-store .mozilla .thunderbird .pki .m2/settings.xml
    .config/gcloud .config/gh/hosts.yml .config/hub .config/op .config/rclone .config/doctl .config/sops
    .config/git/credentials .config/containers/auth.json .config/google-chrome .config/chromium
    .docker/config.json .cargo/credentials .cargo/credentials.toml .gem/credentials .npmrc .boto
    .terraform.d/credentials.tfrc.json .cache/huggingface/token .huggingface/token .codex/auth.json
    .local/share/keyrings .local/share/fish/fish_history Library/Keychains
    """.split()  # noqa: SIM905
)
"""Secret files and folders, relative to anyone's home."""

ON_SYSTEM = tuple(
    """
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/master.passwd /etc/security/opasswd
    /etc/sudoers /etc/sudoers.d /etc/ssl/private /etc/pki/tls/private /etc/wireguard /etc/krb5.keytab
    /etc/letsencrypt/live /etc/letsencrypt/archive /etc/NetworkManager/system-connections
    /etc/kubernetes/admin.conf /etc/kubernetes/pki /etc/mysql/debian.cnf /run/secrets /var/run/secrets
    /proc/kcore /dev/mem /dev/kmem
    """.split()  # noqa: SIM905
)

_IN_HOME, _ON_SYSTEM = (tuple(f"{path}/" for path in paths) for paths in (IN_HOME, ON_SYSTEM))

NOT_SEARCHED = frozenset({".git", "node_modules", "site-packages", "dist-packages", "__pycache__"})
"""Folders of other people's code. In them, only a path that `hide` spells out is a secret."""

_SETTINGS = """
    .env .env.* .env-* .env_* *.env *.env.local .envrc .envrc.* .dev.vars .dev.vars.* .my.cnf .pypirc .s3cfg
    secrets.json secrets.yml secrets.yaml secrets.toml *.secret.tfvars secret*.tfvars kubeconfig *.kubeconfig
    .flaskenv .secrets.toml .secrets.yml .secrets.yaml .secrets.json
"""
_KEYS = """
    .netrc _netrc .pgpass .git-credentials .htpasswd .vault-token .dockercfg .*_history .history .zhistory
    .credentials.json credentials.json client_secret*.json service-account*.json service_account*.json
    serviceAccountKey.json id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key *.key *key*.pem *priv*.pem
    *.p8 *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk *.tfstate *.tfstate.backup
"""
_LIKELY = "*.pem .npmrc .yarnrc.yml .secret .secrets credentials .credentials"
"""Programs open such files too routinely for a finding, so outside a workspace they only make a read ask."""
_NAME, _KEY_NAME = any_of(_SETTINGS + _KEYS), any_of(_KEYS)
_ANY_NAME = any_of(_SETTINGS + _KEYS + _LIKELY)
_PUBLIC = any_of(
    """
    *.pub *pubkey* *public*.pem *public*.key *[._-]public public.env
    *example* *sample* *template* *.dist *.tmpl *.tpl *.j2 *.defaults *.schema go.env
    *.py *.pyi *.md *.rst *.js *.[cm]js *.ts *.go *.rs *.rb *.java *.c *.h *.html debug.keystore
    README* LICENSE* Makefile Dockerfile BUILD OWNERS CMakeLists.txt requirements*.txt
    """
)
_BACKUP = re.compile(r"(?:~|\.(?:bak|backup|old|orig|save))\Z")
_CERTIFICATE = re.compile(r"(cert|chain|bundle|pub)[^/]*\.pem$|/ca\.pem$|^/(etc/ssl/certs|usr)/")
_FOLDER = re.compile(r"/\.(ssh|gnupg|aws)(/|$)")
_BY_FOLDER = re.compile(
    r"/(\.?secrets/[^/.]+(\.txt)?|\.kube/config|\.docker/config\.json|\.cargo/credentials\.toml)\Z"
)
_TEST_DATA = re.compile(r"(?i)/(?:_*(?:tests?|specs?|fixtures?|examples?)_*|test[-_]?(?:data|certs)|e2e)/")
_PROCESS = re.compile(r"/proc/[^/]+(/task/[^/]+)?/(environ|mem)$")
ROOT_ALIAS = re.compile(r"^(/proc/[^/]+/root)+(?=/)")
_ANY_HOME = re.compile(r"/(root|(home|Users)/[^/]+)(?=/)")
_VARIABLE = re.compile(
    r"(?i:SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|API_?KEY)|(^|_)(KEY|TOKEN|PASS|PAT|DSN|AUTH)(_ID)?$"
    r"|(ACCESS|PRIVATE)_KEY|^DATABASE_URL$"
)
_LOGIN = rb"://[^\s/:@]{0,200}:[^\s/@$]{1,200}@"
_REGISTRY_TOKEN = re.compile(
    rb"(?i)(?:_auth|authToken|authIdent|_password)[\"']?[ \t]*[=:][ \t]*[\"']?[^\s$\"']|" + _LOGIN
)
_SECRET_SETTING = re.compile(
    rb"(?i)secret|token|pass|key|credential|auth|dsn|(?=[a-z]{0,19}\d)[a-z\d]{20}|\0|" + _LOGIN
)
_SAYS_NOTHING = re.compile(rb"""(?m)^[ \t]*(?:#[^=\n]*|(?:export )?\w+=(?:""|'')?[ \t\r]*)$""")
"""A comment, or a setting with no value."""


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_secret_variable(name: str) -> bool:
    return _VARIABLE.search(name) is not None


def is_secret_path(path: str, home: str) -> bool:
    """Whether an absolute path is a key, a credential, a shell's history or a `.env` file.

    For a path in a workspace, ask `Secrets`, which knows more than the name.
    """
    path = ROOT_ALIAS.sub("", posixpath.normpath("/" + path.lstrip("/")))
    name = posixpath.basename(path)
    if name.endswith(".pub"):
        return False
    if _is_one_of(_NAME, name) or _FOLDER.search(path) or _PROCESS.match(path):
        return True
    if f"{path}/".startswith(_ON_SYSTEM):
        return True
    homes = [home.rstrip("/"), *([someone[0]] if (someone := _ANY_HOME.match(path)) else [])]
    return any(
        f"{path}/".startswith(_IN_HOME, len(folder) + 1) for folder in homes if path.startswith(folder + "/")
    )


def may_be_secret(path: str) -> bool:
    """Whether an absolute path has a name that secrets often have."""
    return _has_secret_name(path) and not _CERTIFICATE.search(path)


def _is_one_of(names: re.Pattern[str], name: str) -> bool:
    original = _BACKUP.sub("", name)
    return bool(names.match(original)) and not _PUBLIC.match(original)


def _has_secret_name(path: str) -> bool:
    name = path.rpartition("/")[2]
    if _FOLDER.search(path) or _BY_FOLDER.search(path):
        return not _PUBLIC.match(name)
    return _is_one_of(_ANY_NAME, name)


def holds_secret(path: str, read: Callable[[], bytes], *, tracked: bool) -> bool:
    """Whether a workspace's file that has a secret's name is one. `read` gives its first bytes."""
    name = _BACKUP.sub("", path.rpartition("/")[2])
    if tracked and _TEST_DATA.search(f"/{path}"):
        return False
    if name in (".npmrc", ".yarnrc.yml"):
        return _REGISTRY_TOKEN.search(read()) is not None
    if name.endswith(".pem") and not _KEY_NAME.match(name):
        return b"PRIVATE KEY" in read()
    if tracked and not _KEY_NAME.match(name):
        return _SECRET_SETTING.search(_SAYS_NOTHING.sub(b"", read())) is not None
    return True


@dataclass(frozen=True)
class Secrets:
    """A workspace's secrets: what the names say, and what a survey found. Paths are relative to it."""

    globs: tuple[str, ...] = ()
    """The setting `hide`, which follows the rules of a .gitignore."""
    hidden: frozenset[str] = frozenset()
    """What a sandbox masks."""
    exposed: frozenset[str] = frozenset()
    """Secrets that git tracks and no sandbox can mask, such as those that go through a filter."""
    harmless: frozenset[str] = frozenset()
    """They have a secret's name, but the agent made them, or they hold none."""
    confined: bool = False
    """A sandbox does the masking, so a file that a command makes cannot be a copy of a hidden one."""

    def __contains__(self, path: str) -> bool:
        if self.was_found(path):
            return True
        return (
            self.harmless.isdisjoint(_upwards(path)) and self.names(path) and not self._is_certificate(path)
        )

    def masks(self, path: str) -> bool:
        return not self.hidden.isdisjoint(_upwards(path))

    def was_found(self, path: str) -> bool:
        return self.masks(path) or path in self.exposed

    def names(self, path: str, *, is_folder: bool = False) -> bool:
        """Whether `hide` or the built-in list names the path. The list names files only."""
        said = self.setting_for(path, is_folder=is_folder)
        if said is False or (said is None and (is_folder or not _has_secret_name(f"/{path}"))):
            return False
        in_library = not NOT_SEARCHED.isdisjoint(path.split("/")[:-1])
        return not in_library or any(is_within(path, each) for each in self.spelled_out())

    def shows(self, path: str) -> bool:
        return self.setting_for(path) is False

    def may_show_inside(self, folder: str) -> bool:
        """A quick test that spares a walk: a glob that starts with a slash and leads elsewhere cannot."""
        showing = (_as_gitignore(glob)[1:] for glob in self.globs if is_showing(glob))
        plain = (re.split(r"[\\*?\[]", glob)[0] if glob.startswith("/") else "/" for glob in showing)
        return any(f"/{folder}/".startswith(start) or start.startswith(f"/{folder}/") for start in plain)

    def setting_for(self, path: str, *, is_folder: bool = False) -> bool | None:
        """True if `hide` hides the path, False if it shows it. The last glob that matches decides."""
        return _matcher(self.globs)(path + "/" * is_folder) if self.globs and path != "." else None

    def spelled_out(self) -> list[str]:
        """Each glob that hides, taken as a plain path."""
        plain = (_as_gitignore(glob).strip("/") for glob in self.globs if not is_showing(glob))
        return [path for path in plain if path and ".." not in path.split("/")]

    def showing(self, path: str) -> tuple[str, ...]:
        """The globs, with one more that shows exactly this path."""
        return (*self.globs, "!/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path))

    def _is_certificate(self, path: str) -> bool:
        """By its name. One that holds a key after all is among `hidden`."""
        return self.setting_for(path) is None and not may_be_secret(f"/./{path}")


def _upwards(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def is_showing(glob: str) -> bool:
    return glob.lstrip().startswith("!")


def is_valid_glob(glob: str) -> bool:
    try:
        _matcher((glob,))
    except (ValueError, re.error):
        return False
    return True


def _as_gitignore(glob: str) -> str:
    """`./a` is `/a`, `a/**` is the folder itself, and `#` starts no comment."""
    if is_showing(glob):
        return "!" + _as_gitignore(glob.lstrip()[1:])
    glob = re.sub(r"^(?:\./+)+", "/", re.sub(r"/(?:\.?/)+", "/", glob))
    if glob in (".", "/"):
        return "*"
    if glob.endswith("/**"):
        return "/" + glob.removesuffix("**").lstrip("/")
    return f"\\{glob}" if glob.startswith("#") else glob


@lru_cache(maxsize=32)
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool | None]:
    from pathspec import PathSpec  # 30 ms to import, and most workspaces set no `hide`.

    spec = PathSpec.from_lines("gitignore", map(_as_gitignore, globs))
    return lambda path: spec.check_file(path).include
