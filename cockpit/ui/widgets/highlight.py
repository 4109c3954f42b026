"""Syntax colours. The parsers load on first use, and the text is always what `literal` gives."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from textual.content import Content, Span

from cockpit.ui.text import ACCENT, GOOD, MOST_STYLED, MUTED, WARNING, literal

if TYPE_CHECKING:
    from pygments.lexer import Lexer
    from tree_sitter import Parser

LONGEST_CODE_LINE = 400
_KEYWORD = "$text-accent"
_SHELL_STYLES = {
    "command_name": f"bold {ACCENT}",
    "comment": f"italic {MUTED}",
    **dict.fromkeys(("string", "raw_string", "ansi_c_string", "heredoc_start", "heredoc_end"), GOOD),
    **dict.fromkeys(("simple_expansion", "expansion", "variable_name"), "$text-secondary"),
    **dict.fromkeys(("|", "||", "&&", ";", "&", ">", ">>", "<", "<<", "&>", ">&", "$(", "`"), WARNING),
    **dict.fromkeys(("if", "then", "elif", "else", "fi", "for", "in", "while", "do", "done"), _KEYWORD),
    **dict.fromkeys(("until", "case", "esac", "function", "export"), _KEYWORD),
}
_CODE_STYLES = {
    "Token.Comment": f"italic {MUTED}",
    "Token.Keyword": _KEYWORD,
    "Token.Operator.Word": _KEYWORD,
    "Token.Literal.String": GOOD,
    "Token.Literal.Number": WARNING,
    "Token.Name.Function": ACCENT,
    "Token.Name.Class": ACCENT,
    "Token.Name.Tag": ACCENT,
    "Token.Name.Builtin": "$text-secondary",
    "Token.Generic.Inserted": GOOD,
    "Token.Generic.Deleted": "$text-error",
}


@cache
def _shell_parser() -> Parser:
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def shell(command: Content) -> Content:
    if len(command) > MOST_STYLED:
        return command
    # One byte for each character, so that the parser's offsets are the text's.
    source = re.sub(r"[^\x00-\x7f]", "x", command.plain).encode()
    spans, nodes = [], [_shell_parser().parse(source).root_node]
    while nodes:
        node = nodes.pop()
        if (style := _SHELL_STYLES.get(node.type)) and node.end_byte > node.start_byte:
            spans.append(Span(node.start_byte, node.end_byte, style))
        nodes += node.children
    return Content(command.plain, [*spans, *command.spans])


@lru_cache(64)
def _lexer(language: str) -> Lexer | None:
    from pygments.lexers import find_lexer_class_by_name
    from pygments.util import ClassNotFound

    try:
        return find_lexer_class_by_name(language)()
    except ClassNotFound:
        return None


def language_of(path: str) -> str:
    name = path.rpartition("/")[2].rpartition(".")[2].lower()
    return {"yml": "yaml", "h": "c", "pyi": "python", "mjs": "js", "txt": "", "log": ""}.get(name, name)


@lru_cache(1024)
def _coloured(line: str, language: str) -> Content:
    content = literal(line)
    if (lexer := _lexer(language)) is None:
        return content
    spans = [
        Span(start, min(start + len(text), len(content)), style)
        for start, token, text in lexer.get_tokens_unprocessed(content.plain + "\n")
        for kind, style in _CODE_STYLES.items()
        if start < len(content) and text and str(token).startswith(kind)
    ]
    return Content(content.plain, [*spans, *content.spans])


def code(line: str, language: str) -> Content:
    """Each line by itself, so that a long file or a fence that is still streaming costs only what is seen."""
    return _coloured(line, language) if language and len(line) <= LONGEST_CODE_LINE else literal(line)
