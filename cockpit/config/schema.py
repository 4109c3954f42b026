"""Checks what a person wrote against a msgspec type, and says what is wrong in their terms.

It forgives only what has one meaning: any letter case in a choice, a unit on a size or a duration,
and one item where a list is due. msgspec then builds the value, so its checks hold as well.
"""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import msgspec
from msgspec import inspect as types

from cockpit.config.quantities import parse_duration, parse_size
from cockpit.protocol.errors import UsageError
from cockpit.state import wording

T = TypeVar("T")

SIZE = {"unit": "size"}
"""As `msgspec.Meta(extra=SIZE)`, lets a number of bytes be written as `"512m"`."""
DURATION = {"unit": "duration"}
"""As `msgspec.Meta(extra=DURATION)`, lets a number of seconds be written as `"2m"`."""

_UNITS = {
    "size": (parse_size, wording.size, "a size such as 512m or 2g"),
    "duration": (parse_duration, wording.duration, "a time such as 90, 30s or 5m"),
}
_LARGEST_NUMBER = 2**53
_LISTS = (types.ListType, types.VarTupleType, types.SetType, types.FrozenSetType)


def convert(data: Mapping[str, Any], type: type[T], file: str | None) -> T:
    """Without a `file` the data are command-line options, in which numbers come as text."""
    schema = types.type_info(type)
    try:
        return msgspec.convert(_Checker(file, schema).check(dict(data), schema, ""), type)
    except msgspec.ValidationError as error:
        message = str(error).replace(" - at `$.", ", at `").rstrip(".")
    except RecursionError:
        message = "it is too deeply nested"
    raise UsageError(f"{file}: {message}." if file else f"{message}.")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[close[0]] if close else None


def name_of(key: str, file: str | None) -> str:
    """How an error begins: with the file and its key, or with the option."""
    return f"{file}: `{key}`" if file else "--" + re.sub(r"\[\d+\]", "", key).replace("_", "-")


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    text = repr(value) if isinstance(value, str) else str(value).lower()
    return text if len(text) <= 60 else f"{text[:60]}…"


@dataclass(frozen=True)
class _Checker:
    file: str | None
    root: types.Type

    def check(self, value: Any, schema: types.Type, key: str, unit: str | None = None) -> Any:
        match schema:
            case types.Metadata():
                return self.check(value, schema.type, key, (schema.extra or {}).get("unit"))
            case types.UnionType():
                members = [member for member in schema.types if not isinstance(member, types.NoneType)]
                if value is not None and len(members) == 1:
                    return self.check(value, members[0], key, unit)
            case types.StructType() | types.DataclassType() if not isinstance(value, schema.cls):
                return self._record(self._table(value, key), schema, key)
            case types.DictType():
                table = self._table(value, key)
                items = _flattened(table) if isinstance(schema.value_type, types.StrType) else table.items()
                return {name: self.check(item, schema.value_type, _join(key, name)) for name, item in items}
            case types.LiteralType():
                return self._choice(value, schema.values, key)
            case types.IntType() | types.FloatType():
                return self._number(value, schema, key, unit)
            case types.StrType() if not isinstance(value, str):
                self._refuse(key, "text in quotes", value)
            case types.BoolType() if not isinstance(value, bool):
                self._refuse(key, "true or false, without quotes", value)
            case _ if isinstance(schema, _LISTS):
                listed = value if isinstance(value, list | tuple) else [value]
                return [self.check(item, schema.item_type, f"{key}[{i}]") for i, item in enumerate(listed)]
        return value

    def _refuse(self, key: str, due: str, value: object, fix: str = "") -> NoReturn:
        raise UsageError(f"{name_of(key, self.file)} must be {due}, not {_shown(value)}.{fix}")

    def _table(self, value: object, key: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            self._refuse(key, "a table", value)
        return value

    def _record(
        self, table: dict[str, Any], schema: types.StructType | types.DataclassType, key: str
    ) -> dict[str, Any]:
        fields = {field.encode_name: field for field in schema.fields}
        if not isinstance(schema, types.StructType) or schema.forbid_unknown_fields:
            for name in table:
                if name not in fields:
                    fix = self._fix_for_unknown(name, fields)
                    raise UsageError(f"{name_of(_join(key, name), self.file)} is not a known key. {fix}")
        for name, field in fields.items():
            if field.required and name not in table:
                raise UsageError(f"{name_of(_join(key, name), self.file)} is missing. Add it.")
        known = (name for name in table if name in fields)
        return table | {name: self.check(table[name], fields[name].type, _join(key, name)) for name in known}

    def _fix_for_unknown(self, name: str, fields: Mapping[str, types.Field]) -> str:
        top = self.root.fields if isinstance(self.root, types.StructType) else ()
        if any(field.encode_name == name for field in top):
            return "As a top-level key it goes above the first [table]."
        if close := nearest(name, fields):
            return f"Did you mean `{close}`?"
        return f"The keys are {', '.join(fields)}."

    def _choice(self, value: object, choices: tuple[Any, ...], key: str) -> object:
        by_spelling = {str(choice).lower(): choice for choice in choices}
        spelling = str(value).strip().lower()
        if spelling in by_spelling:
            return by_spelling[spelling]
        if key == "version" and isinstance(value, int):
            raise UsageError(f"{self.file} has version {value}, which this Cockpit cannot read. Upgrade it.")
        close = nearest(spelling, by_spelling)
        due = f"one of {', '.join(map(str, choices))}" if len(choices) > 1 else str(choices[0])
        self._refuse(key, due, value, f" Did you mean {close}?" if close else "")

    def _number(
        self, value: object, schema: types.IntType | types.FloatType, key: str, unit: str | None
    ) -> float:
        whole = isinstance(schema, types.IntType)
        parse, show, due = _UNITS[unit] if unit else (None, str, "a whole number" if whole else "a number")
        number = value
        if isinstance(value, str) and parse:
            number = parse(value)
        elif isinstance(value, str):
            with contextlib.suppress(ValueError):
                number = float(value)
            if self.file and number != value:
                self._refuse(key, due, value, " Leave out the quotes.")
        if isinstance(number, bool) or not isinstance(number, int | float):
            self._refuse(key, due, value)
        if abs(number) > _LARGEST_NUMBER or math.isnan(number) or (whole and number != int(number)):
            self._refuse(key, f"{due} of a usual size" if abs(number) > _LARGEST_NUMBER else due, value)
        if schema.gt is not None and number <= schema.gt:
            self._refuse(key, f"more than {schema.gt:g}", value)
        if schema.ge is not None and number < schema.ge:
            fix = " Give a unit, as in 512m." if unit == "size" and str(value).isdigit() else ""
            self._refuse(key, f"at least {show(schema.ge)}", value, fix)
        if schema.le is not None and number > schema.le:
            self._refuse(key, f"at most {show(schema.le)}", value)
        return int(number) if whole else float(number)


def _flattened(table: dict[str, Any], key: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `command.approve = "f5"` as a nested table."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, _join(key, name))
        else:
            yield _join(key, name), value


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name
