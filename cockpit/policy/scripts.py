"""Whether a sed, awk or jq script only prints. Each check gives the reason why not, or nothing."""

import re

from cockpit.policy.values import NUMBER, is_known


def _delimited(name: str) -> str:
    return rf"(?:\\.|(?!(?P={name}))[^\\\n])*+(?P={name})"


def _address(name: str) -> str:
    return rf"(?:[0-9$+~]++|(?:\\|(?=/))(?P<{name}>[^\\\n]){_delimited(name)}[IM]*+)"


_SED_COMMAND = re.compile(
    rf"[\s;]*+(?:{_address('first')}(?:\s*,\s*{_address('last')})?)?[ \t!]*+"
    rf"(?:[{{}}=dDgGhHnNpPxzF]|[lqQ] *[0-9]*|[:btT] *\w*+(?=[;\n}}]|\Z)|#[^\n]*|[aic](?:\\.|[^\\\n])*+"
    rf"|[sy](?P<cut>[^\\\n])(?P<pattern>{_delimited('cut')}){_delimited('cut')}[gpiImM0-9]*+(?=[\s;}}]|\Z)|\Z)",
    re.DOTALL,
)
_AWK_STRING = r'"(?:\\.|[^"\\\n])*+"'
_AWK_REGEX = r"(?:^|(?<=[(,~!{};&|\n]))[ \t]*+/(?:\\.|[^/\\\n])*+/"
_AWK_INERT = re.compile(rf"{_AWK_STRING}|{_AWK_REGEX}")
_AWK_ACTS = re.compile(r"\b(?:system|ENVIRON|ARGV|SYMTAB)\b|@\s*[A-Za-z_]|getline[^;}]*<")


def script_concern(language: str, script: str) -> str:
    script = script.replace(NUMBER, "1")
    if language == "pattern":
        return ""
    if not is_known(script):
        return f"the {language} script is only known when it runs"
    if language == "jq":
        reaches = re.search(r"\$ENV|(?<![.\w\"$])(env|import|include)\b", script)
        return "the jq script reads the environment or other files" if reaches else ""
    prints = _sed_only_prints(script) if language == "sed" else _awk_only_prints(script)
    return "" if prints else f"the {language} script may write files or run commands"


def _sed_only_prints(script: str) -> bool:
    at = 0
    while at < len(script):
        if not (command := _SED_COMMAND.match(script, at)):
            return False
        # A delimiter inside brackets does not end a pattern, so this reading would not be sed's.
        patterns = command[0][: command.end("pattern") - at] if command["cut"] else command[0]
        if re.search(r"\[\^?\]?[^\]]*$", re.sub(r"\\.|\[:\w+:\]", "", patterns)):
            return False
        at = command.end()
    return True


def _awk_only_prints(script: str) -> bool:
    if _AWK_ACTS.search(script):
        return False
    code = _AWK_INERT.sub("0", script.replace("\\\n", " "))
    if "|" in code.replace("||", "") or '"' in code or ("#" in code and re.search(r"[>|]", script)):
        return False
    for statement in re.findall(r"\bprintf?\b(?:[,&|]\s*|[^;{}\n])*", code):
        depth = 0
        for char in statement:
            depth += (char == "(") - (char == ")")
            if char == ">" and depth <= 0:
                return False
    return True
