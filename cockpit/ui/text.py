"""The one way from outside text to the screen.

Text from a model, a command or a file becomes `Content` in `literal`: never markup, never terminal
control, and with hidden characters spelled out. The other functions here only choose what to give it.
"""

import colorsys
import re

from textual.content import Content, Span

from cockpit.text import visible, without_terminal_codes

MUTED = "$text-muted"
FAINT = "$text-disabled"
GOOD = "$text-success"
WARNING = "$text-warning"
BAD = "$text-error"
ACCENT = "$text-primary"
SPELLED_OUT = "reverse $text-warning"

MOST_STYLED = 20_000
"""Longer text is shown as safely, but without colours, which would cost more than a frame."""

_UNUSUAL = re.compile(r"[^\n -~]+")
_COLOUR_CODE = re.compile(r"\x1b\[([0-9;:]{0,64})m")
# The theme's colours stand in for the program's, so that output is legible on any background.
_HUES = (BAD, WARNING, GOOD, "$text-secondary", ACCENT, "$text-accent")
_BASIC_COLOURS = ("", BAD, GOOD, WARNING, ACCENT, "$text-accent", "$text-secondary", "")


def literal(text: str, style: str = "", *, exact: bool = False) -> Content:
    """`exact` is for a command or a path, where a look-alike space matters too."""
    text = text.replace("\t", "    ")
    unusual = set("".join(_UNUSUAL.findall(text)))
    spellings = {c: spelled for c in unusual if (spelled := visible(c, exact=exact)) != c}
    if not spellings or len(text) > MOST_STYLED:
        shown = text.translate(str.maketrans(spellings)) if spellings else text
        return Content.styled(shown, style, strip_control_codes=False)
    pieces = re.split(f"([{re.escape(''.join(spellings))}])", text)
    content = Content.assemble(*((spellings[p], SPELLED_OUT) if p in spellings else p for p in pieces))
    return content.stylize_before(style) if style else content


def one_line(text: str, width: int, style: str = "", *, exact: bool = False) -> Content:
    """At most `width` cells, with a sign for each line break and for what is cut off."""
    width = max(width, 1)
    start = text[: width + 1].replace("\n", " ↵ ") + "…" * (len(text) > width + 1)
    return literal(start, style, exact=exact).truncate(width, ellipsis=True)


def output_line(line: str) -> Content:
    """One line of a command's output as a terminal would leave it, keeping only its colours."""
    line = line.rstrip("\r").rpartition("\r")[2]
    if "\x1b" not in line or len(line) > MOST_STYLED:
        return literal(without_terminal_codes(line).expandtabs())
    text, spans, colour, bold = "", [], "", False
    for index, piece in enumerate(_COLOUR_CODE.split(line)):
        if index % 2:
            colour, bold = _restyled(piece, colour, bold)
            continue
        start = len(text)
        text += without_terminal_codes(piece)
        text = text[:start] + visible(text[start:])
        text = text.expandtabs() if "\t" in piece else text
        if len(text) > start and (colour or bold):
            spans.append(Span(start, len(text), f"{'bold ' * bold}{colour}".strip()))
    return Content(text, spans)


def _restyled(code: str, colour: str, bold: bool) -> tuple[str, bool]:
    """Backgrounds, concealment and the rest are dropped, as they could hide text."""
    numbers = iter(int(number or 0) for number in re.split("[;:]", code))
    for number in numbers:
        if number == 0:
            colour, bold = "", False
        elif number in (1, 22):
            bold = number == 1
        elif 30 <= number <= 37 or 90 <= number <= 97:
            colour = _BASIC_COLOURS[number % 10]
        elif number == 39:
            colour = ""
        elif number in (38, 48, 58):
            if next(numbers, 0) == 5:
                named = _palette_colour(next(numbers, 0))
            else:
                named = _nearest_hue(next(numbers, 0), next(numbers, 0), next(numbers, 0))
            colour = named if number == 38 else colour
    return colour, bold


def _palette_colour(index: int) -> str:
    if index < 16:
        return _BASIC_COLOURS[index % 8]
    cube = index - 16
    return _nearest_hue(cube // 36, cube // 6 % 6, cube % 6) if cube < 216 else ""


def _nearest_hue(red: int, green: int, blue: int) -> str:
    hue, saturation, _ = colorsys.rgb_to_hsv(red, green, blue)
    return _HUES[round(hue * 6) % 6] if saturation > 0.3 else ""
