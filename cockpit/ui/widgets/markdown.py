"""A model's Markdown as rows.

A message is first cut into pieces that parse alone, and each line of a code fence is one. While text
streams in, only the last piece changes, so only it is parsed again. Nothing is dropped: HTML, link
targets and the underscores of `__init__` are shown as they were written.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from textual.content import Content

from cockpit.ui.text import ACCENT, FAINT, MUTED, literal
from cockpit.ui.widgets.highlight import code
from cockpit.ui.widgets.wrapping import BLANK, LONG_LINE, Wrapped, wrap

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

_FENCE = re.compile(r"(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#-]*)")
_BAR = Content.styled("│ ", FAINT)
_INLINE_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "code_inline": ACCENT, "link": "underline"}


class MarkdownPiece(NamedTuple):
    text: str
    language: str | None = None
    """Set for a line of code."""


@lru_cache(64)
def pieces(text: str) -> list[MarkdownPiece]:
    found: list[MarkdownPiece] = []
    prose: list[str] = []
    fence, language, length = "", "", 0
    for line in text.strip("\n").split("\n"):
        if fence:
            closes = line.strip().startswith(fence) and not line.strip().strip(fence[0])
            fence = "" if closes else fence
            found += [] if closes else [MarkdownPiece(line, language)]
            continue
        opening = _FENCE.match(line)
        starts_anew = prose and not prose[-1].strip() and line[:1].strip()
        if prose and (opening or starts_anew or length + len(line) > LONG_LINE):
            found += _settled(prose)
            prose, length = [], 0
        if opening:
            fence, language = opening[1], opening[2].lower()
        else:
            prose.append(line)
            length += len(line) + 1
    return found + _settled(prose)


def _settled(lines: list[str]) -> list[MarkdownPiece]:
    text = "\n".join(lines)
    if not text.strip():
        return [MarkdownPiece("")] * bool(lines)
    before, after = (not lines[0].strip()), (not lines[-1].strip())
    return [*[MarkdownPiece("")] * before, MarkdownPiece(text.strip("\n")), *[MarkdownPiece("")] * after]


@lru_cache(256)
def piece_rows(piece: MarkdownPiece, width: int) -> Sequence[Content]:
    if piece.language is not None:
        return Wrapped(code(piece.text, piece.language), width, _BAR, _BAR)
    if not piece.text or len(piece.text) > LONG_LINE:
        return Wrapped(literal(piece.text.replace("\n", " ")), width)
    from markdown_it.tree import SyntaxTreeNode

    return _blocks(SyntaxTreeNode(_parser().parse(piece.text)).children, width) or [BLANK]


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 40})
    return parser.enable(["table", "strikethrough"]).disable(["reference", "image"])


def _blocks(nodes: Sequence[SyntaxTreeNode], width: int) -> list[Content]:
    return [row for node in nodes for row in _block(node, max(width, 4))]


def _block(node: SyntaxTreeNode, width: int) -> list[Content]:
    match node.type:
        case "heading":
            return wrap(_inline(node).stylize_before(f"bold {ACCENT}"), width)
        case "bullet_list" | "ordered_list":
            return _list(node, width)
        case "blockquote":
            return [_BAR + row.stylize_before("italic") for row in _blocks(node.children, width - 2)]
        case "fence" | "code_block":
            lines = node.content.removesuffix("\n").split("\n")
            return [
                row for line in lines for row in piece_rows(MarkdownPiece(line, node.info.strip()), width)
            ]
        case "hr":
            return [Content.styled("─" * width, FAINT)]
        case "table":
            return _table(node, width)
        case _:
            return wrap(_inline(node), width)


def _list(node: SyntaxTreeNode, width: int) -> list[Content]:
    rows = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        bullet = Content.styled("• " if node.type == "bullet_list" else f"{number}. ", MUTED)
        for index, row in enumerate(_blocks(item.children, width - len(bullet)) or [BLANK]):
            rows.append((Content.blank(len(bullet)) if index else bullet) + row)
    return rows


def _table(node: SyntaxTreeNode, width: int) -> list[Content]:
    table = [[_inline(cell) for cell in row.children] for part in node.children for row in part.children]
    table[0] = [cell.stylize_before("bold") for cell in table[0]]
    widths = [max(cell.cell_length for cell in column) for column in zip(*table, strict=True)]
    between = Content.styled(" │ ", FAINT)
    if sum(widths) + 3 * (len(widths) - 1) > width:
        return [row for cells in table for row in wrap(between.join(cells), width, literal("• ", MUTED))]
    rows = [
        between.join(cell.truncate(size, pad=True) for cell, size in zip(cells, widths, strict=True))
        for cells in table
    ]
    return [rows[0], Content.styled("─┼─".join("─" * size for size in widths), FAINT), *rows[1:]]


def _inline(node: SyntaxTreeNode) -> Content:
    if node.type in ("softbreak", "hardbreak"):
        return Content("\n")
    if node.type in ("text", "code_inline"):
        content = literal(node.content)
    else:
        content = Content.assemble(*map(_inline, node.children))
    if node.type == "strong" and node.markup == "__":
        return Content.assemble("__", content, "__")
    if style := _INLINE_STYLES.get(node.type):
        content = content.stylize_before(style)
    if node.type == "link" and (target := str(node.attrs["href"])) != content.plain:
        content += literal(f" ({target})", MUTED)
    return content
