"""What a reply cost and how much a model can read, from the config or genai-prices' offline table.

The first look-up imports that table, so call these in a thread. Unknown is None, never zero.
"""

from collections.abc import Mapping

from cockpit.config.settings import Price
from cockpit.protocol.values import Usage


def cost(model: str, usage: Usage, prices: Mapping[str, Price]) -> float | None:
    """US dollars for one request. `prices` is keyed by the model's name, with or without its prefix."""
    api, _, name = model.partition(":")
    if price := prices.get(model) or prices.get(name):
        return _at_price(usage, price)
    if api == "script":
        return 0.0
    listing = _look_up(model, usage)
    return listing[0] if listing else None


def context_window(model: str) -> int | None:
    listing = _look_up(model, Usage())
    return listing[1] if listing else None


def _at_price(usage: Usage, price: Price) -> float:
    uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    return (
        uncached * price.input
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6


def _look_up(model: str, usage: Usage) -> tuple[float, int | None] | None:
    api, _, name = model.partition(":")
    # A `chat:` name says nothing of who serves it, and a local model must not get a vendor's price.
    if api not in ("openai", "anthropic"):
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        listing = genai_prices.calc_price(counts, name, provider_id=api)
    except (LookupError, ValueError):
        return None
    return float(listing.total_price), listing.model.context_window
