"""Whether a sed, awk or jq script only prints. Each check gives the reason why not, or nothing."""

import re

from cockpit.policy.values import NUMBER, is_known

MAX_SCRIPT = 10_000
_BRACKETS = r"\[\^?+\]?+(?>(?:\[:\w+:\]|(?!\[[:.=])[^\]\n])*)\]"


def _delimited(name: str) -> str:
    return rf"(?>(?:\\.|(?!(?P={name}))[^\\\n])*)(?P={name})"


def _regex(name: str) -> str:
    """A regular expression between delimiters, which do not count inside brackets."""
    return rf"(?P<{name}>[^\\\n\[\]])(?>(?:\\.|{_BRACKETS}|(?!(?P={name}))[^\\\n\[])*)(?P={name})"


def _address(name: str) -> str:
    return rf"(?:[0-9$+~]++|(?:\\|(?=/)){_regex(name)}[IM]*+)"


_SED_COMMAND = re.compile(
    rf"[\s;]*+(?:{_address('first')}(?:\s*,\s*{_address('last')})?)?[ \t!]*+"
    rf"(?:[{{}}=dDgGhHnNpPxzF]|[lqQ] *[0-9]*|[:btT] *\w*+(?=[;\n}}]|\Z)|#[^\n]*|[aic](?>(?:\\.|[^\\\n])*)"
    rf"|s{_regex('cut')}{_delimited('cut')}[gpiImM0-9]*+(?=[\s;}}]|\Z)"
    rf"|y(?P<by>[^\\\n]){_delimited('by')}{_delimited('by')}|\Z)",
    re.DOTALL,
)
_REACHES_OUT = {
    "jq": re.compile(r"\$\s*ENV|(?<![.\w\"$])(env(?!\s*:)|import|include)\b"),
    "yq": re.compile(r"\$\s*ENV|(?<![.\w\"$])((str)?env|load|eval|system|import|include)"),
}
_AWK_STRING = r'"(?>(?:\\.|[^"\\\n])*)"'
_AWK_REGEX = r"(?:^|(?<=[(,~!{};&|\n]))[ \t]*+/(?>(?:\\.|[^/\\\n])*)/"
_AWK_INERT = re.compile(rf"{_AWK_STRING}|{_AWK_REGEX}")
_AWK_ACTS = re.compile(r"\bsystem\s*\(|\b(?:ENVIRON|ARGV|SYMTAB)\b|@\s*[A-Za-z_]|getline[^;}]*<")


def script_concern(language: str, script: str) -> str:
    script = script.replace(NUMBER, "1")
    if language == "pattern":
        return ""
    if not is_known(script):
        return f"the {language} script is only known when it runs"
    if len(script) > MAX_SCRIPT:
        return f"the {language} script is too long to check"
    if language in _REACHES_OUT:
        reaches = _REACHES_OUT[language].search(script)
        return f"the {language} script reads the environment or other files" if reaches else ""
    prints = _sed_only_prints(script) if language == "sed" else _awk_only_prints(script)
    return "" if prints else f"the {language} script may write files or run commands"


def _sed_only_prints(script: str) -> bool:
    at = 0
    while at < len(script):
        if not (command := _SED_COMMAND.match(script, at)):
            return False
        at = command.end()
    return True


def _awk_only_prints(script: str) -> bool:
    script = re.sub(r'>\s*"/dev/std(err|out)"(?=\s*[;}])', "", script)
    if _AWK_ACTS.search(script.replace("\\\n", "")):
        return False
    code = _AWK_INERT.sub("0", script.replace("\\\n", " "))
    if "|" in code.replace("||", "") or '"' in code:
        return False
    # A comment, or a slash that may open a regular expression, can make code look like a string.
    unsure = "#" in code or ("/" in code and script.count("/") > 1)
    if unsure and ("|" in script.replace("||", "") or ">" in script.partition("print")[2]):
        return False
    for statement in re.findall(r"\bprintf?\b(?:[,&|]\s*|[^;{}\n])*", code):
        depth = 0
        for char in statement:
            depth += (char == "(") - (char == ")")
            if char == ">" and depth <= 0:
                return False
    return True
