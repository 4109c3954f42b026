"""Which paths and variables hold secrets.

Judged by name alone: nothing here looks at a file system. A false alarm is a fault too,
so templates (`.env.example`), public keys and CA bundles are not secrets.
"""

import posixpath
import re
from fnmatch import translate


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(translate(pattern) for pattern in patterns.split()))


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

_NAME = _any_of(
    """
    .env .env.* .env-* .env_* *.env .envrc .netrc _netrc .pgpass .my.cnf .pypirc .git-credentials .htpasswd
    .vault-token .s3cfg .dockercfg .*_history .history .zhistory .credentials.json credentials.json
    id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk
    *key*.pem *priv*.pem secrets.json secrets.yml secrets.yaml secrets.toml client_secret*.json
    service-account*.json service_account*.json *.tfstate *.tfstate.backup kubeconfig
    """
)
_PUBLIC = _any_of("*.pub *pubkey* *public* *example* *sample* *template* *.dist *.tmpl *.defaults *.py *.md")
_FOLDER = re.compile(r"/\.(ssh|gnupg|aws)(/|$)")
_PROCESS = re.compile(r"/proc/[^/]+(/task/[^/]+)?/(environ|mem)$")
ROOT_ALIAS = re.compile(r"^(/proc/[^/]+/root)+(?=/)")
_ANY_HOME = re.compile(r"/(root|(home|Users)/[^/]+)(?=/)")
_VARIABLE = re.compile(
    r"(?i:SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|API_?KEY)|(^|_)(KEY|TOKEN|PASS|PAT|DSN|AUTH)(_ID)?$"
    r"|(ACCESS|PRIVATE)_KEY|^DATABASE_URL$"
)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_secret_path(path: str, home: str) -> bool:
    """Whether an absolute path is a key, a credential, a shell's history or a `.env` file."""
    path = ROOT_ALIAS.sub("", posixpath.normpath("/" + path.lstrip("/")))
    name = posixpath.basename(path)
    if name.endswith(".pub"):
        return False
    if (_NAME.match(name) and not _PUBLIC.match(name)) or _FOLDER.search(path) or _PROCESS.match(path):
        return True
    if any(is_within(path, secret) for secret in ON_SYSTEM):
        return True
    homes = [home.rstrip("/"), *([someone[0]] if (someone := _ANY_HOME.match(path)) else [])]
    return any(
        is_within(path[len(folder) + 1 :], secret)
        for folder in homes
        if path.startswith(folder + "/")
        for secret in IN_HOME
    )


def is_secret_variable(name: str) -> bool:
    return _VARIABLE.search(name) is not None
