"""Reads a tool's config and writes it again without credentials. Pure.

Only what was parsed is written, so comments, which may hold an old token, never come along.
"""

import configparser
import io
import itertools
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import msgspec

from cockpit.config.credentials import clean, clean_text, names_a_credential
from cockpit.workspace.sandbox.tools.catalog import Format

LARGEST_CONFIG = 1024**2
_MAVEN_LOGINS = ("servers", "proxies")


class Unparsable(Exception):
    """Carries no detail, since a parser's message quotes the line."""


@dataclass(frozen=True)
class Config:
    content: bytes
    settings: tuple[tuple[str, str], ...]
    """Each text value, with the last part of its key."""


def cleaned(content: bytes, format: Format, added: Mapping[str, str] | None = None) -> Config:
    if len(content) > LARGEST_CONFIG:
        raise Unparsable
    try:
        if format == "xml":
            return _cleaned_xml(content)
        # npm puts up with a stray byte, as in a comment that was saved in another encoding.
        is_lenient = format == "npmrc" and b"\0" not in content
        text = content.decode("utf-8-sig", "replace" if is_lenient else "strict")
        parsed = _parse(text, format) if content else {}
        tree = clean(parsed) | dict(added or {})
        return Config(_write(tree, format), tuple(_settings(tree)))
    except (ValueError, TypeError, RecursionError, configparser.Error, ExpatError, msgspec.MsgspecError):
        raise Unparsable from None


def _parse(text: str, format: Format) -> dict[str, Any]:
    if format == "toml":
        return tomllib.loads(text)
    if format == "yaml":
        return msgspec.yaml.decode(text, type=dict[str, Any] | None) or {}
    if format == "yarnrc":
        return dict(filter(None, (shlex.split(line, comments=True) for line in text.splitlines())))
    if format == "ini":
        parser = configparser.RawConfigParser()
        parser.read_file(io.StringIO(text, newline=None))
        return {section: dict(parser[section]) for section in parser.sections()}
    return _parse_npmrc(text)


class _Npmrc(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def _parse_npmrc(text: str) -> dict[str, Any]:
    """INI with no sections and no continued lines, in which `key[]` repeats to make a list."""
    numbers = itertools.count()
    lines = (re.sub(r"\[\](?=\s*=)", f"[{next(numbers)}]", line.strip()) for line in text.splitlines())
    parser = _Npmrc(delimiters="=", inline_comment_prefixes=("#", ";"), strict=False, allow_no_value=True)
    parser.read_file(["[top]", *lines])
    return {key: value for key, value in parser["top"].items() if value is not None}


def _write(tree: dict[str, Any], format: Format) -> bytes:
    if format == "toml":
        return msgspec.toml.encode(tree)
    if format == "yaml":
        # JSON is YAML, and spares its import where the user has no such file.
        return msgspec.json.format(msgspec.json.encode(tree)) + b"\n"
    if format == "yarnrc":
        lines = (b" ".join(map(_yarn_word, pair)) + b"\n" for pair in tree.items())
        return b"".join(lines)
    if format == "ini":
        parser, written = configparser.RawConfigParser(), io.StringIO()
        parser.read_dict(tree)
        parser.write(written)
        return written.getvalue().encode()
    return "".join(re.sub(r"\[\d+\]$", "[]", key) + f"={value}\n" for key, value in tree.items()).encode()


def _yarn_word(word: str) -> bytes:
    return word.encode() if word.isalnum() else msgspec.json.encode(word)


def _settings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _settings(inner, str(name))
    elif isinstance(value, list):
        for inner in value:
            yield from _settings(inner, key)
    elif isinstance(value, str) and "\0" not in value:
        yield key, value.strip("\"'")


def _cleaned_xml(content: bytes) -> Config:
    document = minidom.parseString(content)
    settings = []

    def visit(element: minidom.Element) -> None:
        for node in list(element.childNodes):
            if isinstance(node, minidom.Text):
                node.data = clean_text(node.data)
                settings.append((element.tagName, node.data.strip()))
            elif isinstance(node, minidom.Element) and not (
                node.tagName in _MAVEN_LOGINS or names_a_credential(node.tagName)
            ):
                visit(node)
            else:
                element.removeChild(node)

    assert document.documentElement
    visit(document.documentElement)
    return Config(document.documentElement.toxml().encode() + b"\n", tuple(settings))
