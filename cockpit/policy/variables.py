"""Which variables change what programs do, judged by name."""

import re

_STEERING = re.compile(
    r"[A-Z_]*PATH|HOME|ENV|IFS|PS[0-4]|PWD|OLDPWD|SHELL\w*|BASH.*|\w*IGNORE|PROMPT_COMMAND|POSIXLY_CORRECT"
    r"|(LD|DYLD|GIT|GCONV|GLIBC|XDG|SSH|SUDO|PIP|UV|NPM|npm|NODE|CARGO|RUSTUP|DOCKER|SYSTEMD|CONDA|APT)_\w+"
    r"|(OPENSSL|MALLOC|PYTEST|PS|RPM|BAT|YARN|COREPACK)_\w+|MAGIC|MORE|SSLKEYLOGFILE|TMOUT|[A-Z]*FLAGS"
    r"|(PYTHON|PERL|RUBY|LESS|MAN|AWK|JAVA|RUSTC|GNUPG|MAKE)\w*|GO(ROOT|ENV|TOOLCHAIN)|GZIP|BZIP2?|UNZIP"
    r"|ZIPINFO|TAPE|DIFF|CMP|GREP|CC|CXX|TMPDIR|VISUAL|BROWSER|KUBECONFIG|HISTFILE|\w*_proxy"
    r"|[A-Z_]*(PAGER|EDITOR|ASKPASS|_OPTS?|OPTIONS|_COMMAND|_CONFIG|_CONFIG_PATH|_HOME|_PROXY|_DEFAULTS)"
)
_HARMLESS = re.compile(
    r"\w*PAGER=(cat)?|GIT_(OPTIONAL_LOCKS|TERMINAL_PROMPT)=0"
    r"|(PYTHON(UNBUFFERED|DONTWRITEBYTECODE|IOENCODING|HASHSEED|UTF8)|NODE_ENV|SYSTEMD_COLORS|MANWIDTH"
    r"|LC_[A-Z]+|LANG|LANGUAGE|TZ|TERM|COLUMNS|LINES|(NO_|FORCE_|CLI)COLOR|CI)=.*"
)


def is_harmless(name: str, value: str) -> bool:
    """Whether a setting is known to change no more than how output looks."""
    return _HARMLESS.fullmatch(f"{name}={value}") is not None


def steers_programs(name: str, value: str) -> bool:
    """Whether setting a variable changes which program runs, or what else that program starts."""
    return bool(_STEERING.fullmatch(name)) and not is_harmless(name, value)
