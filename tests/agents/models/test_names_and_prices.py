import subprocess
import sys

import pytest

from cockpit.agents.builtin.models import api_keys, choose_model, cost
from cockpit.agents.builtin.models.prices import listed_window
from cockpit.config.settings import Price, Settings
from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import Usage


@pytest.mark.parametrize(
    ("name", "words"),
    [(None, "cockpit demo"), ("gpt", "openai:NAME"), ("chat:", "chat:NAME"), ("openai:x", "OPENAI_API_KEY")],
)
def test_a_model_that_cannot_be_chosen_is_explained(name, words):
    with pytest.raises(UsageError, match=words):
        choose_model(name, Settings())


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_the_default_follows_the_key_and_has_a_price(api, monkeypatch):
    monkeypatch.setenv(f"{api.upper()}_API_KEY", "dummy-key-value\n")
    model = choose_model(None, Settings())
    assert (model.partition(":")[0], api_keys(Settings())) == (api, ("dummy-key-value",))
    assert 0 < cost(model, Usage(1000, 10, cache_read_tokens=900), {}) < cost(model, Usage(1000, 10), {})
    assert listed_window(model, "") >= 100_000


def test_an_unknown_price_is_unknown_until_it_is_configured():
    usage = Usage(3_000_000, 1_000_000, 1_000_000, 1_000_000)
    assert cost("openai:unheard-of", usage, {}) is None
    assert cost("chat:mine", usage, {"mine": Price(2, 10, cache_read=0.5)}) == 14.5


def test_a_price_follows_the_servers_address_and_the_caches_lifetime():
    assert cost("chat:deepseek-chat", Usage(1000), {}, "https://api.deepseek.com/v1") > 0
    assert cost("chat:deepseek-chat", Usage(1000), {}, "http://localhost:11434/v1") is None
    short, long = (Usage(1000, 0, 0, 1000, for_an_hour) for for_an_hour in (0, 1000))
    assert cost("anthropic:claude-sonnet-5-5", short, {}) < cost("anthropic:claude-sonnet-5-5", long, {})


def test_a_script_costs_nothing_and_loads_no_sdk():
    code = (
        "import sys, cockpit.agents.builtin.models as m;"
        "print(m.cost('script:x', None, {}),"
        "{'openai', 'anthropic', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0.0 set()\n"
