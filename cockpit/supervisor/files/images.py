"""An image in a form that every API takes. One that an API refused would fail each later request too."""

import base64
import io
import re

from cockpit.protocol.errors import CockpitError
from cockpit.state import wording

# Anthropic's limits, which are the lowest: the side in a request with many images, and 5 MB of base64.
LONGEST_SIDE = 2_000
LARGEST = 3 * 1024**2
MOST_PIXELS = 64_000_000
_SIGNATURE = re.compile(
    rb"(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<JPEG>\xff\xd8\xff)|(?P<GIF>GIF8[79]a)|(?P<WEBP>RIFF.{4}WEBP)", re.DOTALL
)


def format_of(data: bytes) -> str | None:
    return found.lastgroup if (found := _SIGNATURE.match(data)) else None


def for_a_model(data: bytes, kind: str) -> tuple[str, bytes, str]:
    """Its media type, its base64 and what it is. The bytes are the file's own, unless it is too large."""
    from PIL import Image, ImageOps

    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=[kind])
        words = f"A {kind} image of {image.width}x{image.height} pixels, {wording.size(len(data))}."
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        is_animated = getattr(image, "is_animated", False)
        if is_animated or max(image.size) > LONGEST_SIDE or len(data) > LARGEST:
            image = ImageOps.exif_transpose(image).convert("RGBA")
            image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            words += (
                f" {'Its first frame' if is_animated else 'It'} is shown at {image.width}x{image.height}."
            )
            if kind != "JPEG":
                image.save(saved := io.BytesIO(), kind := "PNG")
            if kind == "JPEG" or saved.tell() > LARGEST:
                image.convert("RGB").save(saved := io.BytesIO(), kind := "JPEG")
            data = saved.getvalue()
    except Image.DecompressionBombError:
        raise CockpitError(f"The image has over {MOST_PIXELS:,} pixels. Scale it down first.") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise CockpitError(f"It starts like a {kind} image, but is damaged or cut short.") from None
    return f"image/{kind.lower()}", base64.b64encode(data), words
