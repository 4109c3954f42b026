"""What a reply cost and how much a model can read, from the config or genai-prices' offline table.

The first look-up imports that table, so call these in a thread. Unknown is None, never zero.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from cockpit.config.settings import Price
from cockpit.protocol.values import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


def cost(model: str, usage: Usage, prices: Mapping[str, Price], url: str = "") -> float | None:
    """US dollars for one request. `prices` is keyed by the model's name, with or without its prefix."""
    prefix, _, name = model.partition(":")
    if price := prices.get(model) or prices.get(name):
        return _at_price(usage, price)
    if prefix == "script":
        return 0.0
    listing = _look_up(model, usage, url)
    return float(listing.total_price) if listing else None


def listed_window(model: str, url: str) -> int | None:
    """Or where the price of every token steps up, if that comes first."""
    if not (listing := _look_up(model, Usage(), url)):
        return None
    steps = [tier.start for tier in getattr(listing.model_price.input_mtok, "tiers", ())]
    return min(filter(None, (listing.model.context_window, *steps)), default=None)


def _at_price(usage: Usage, price: Price) -> float:
    uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    return (
        uncached * price.input
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6


def _look_up(model: str, usage: Usage, url: str) -> "PriceCalculation | None":
    prefix, _, name = model.partition(":")
    # Any other name says nothing of who serves it, and a local model must not get a vendor's price.
    is_named = prefix in ("openai", "anthropic")
    if not (is_named or url.startswith("https://")):
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.cache_write_1h_tokens or None,
    )
    with suppress(LookupError, ValueError):
        if not is_named:
            return genai_prices.calc_price(counts, name, provider_api_url=url)
        return genai_prices.calc_price(counts, name, provider_id=prefix)
    return None
