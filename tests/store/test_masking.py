import json
import random

import pytest

from cockpit.store.masking import mask, mask_pieces

SECRET = "Zq7" * 14
# Put together here, so that no scanner takes this file for a leak.
TOKENS = [
    start + SECRET + end
    for start, end in [
        ("sk-", ""),
        ("sk-ant-api03-", ""),
        ("sk_live_", ""),
        ("ghp_", ""),
        ("github_pat_", ""),
        ("glpat-", ""),
        ("xoxb-", ""),
        ("AIza", ""),
        ("hf_", ""),
        ("npm_", ""),
        ("pypi-AgE", ""),
        ("eyJhbGciOiJub25l.eyJzdWIiOiIxMjMi.", ""),
        ("Authorization: Bearer ", ""),
        ("aws_secret_access_key = ", ""),
        ("postgres://app:", "@db/shop"),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\n", f"\n{SECRET}\n-----END OPENSSH PRIVATE KEY-----"),
    ]
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:12])
def test_a_token_is_masked_in_text_in_json_and_in_json_inside_json(token):
    text = f"first\n{token}\nand\x1b[31m{token}\x1b[0m last"
    masked = mask(text)
    assert "Zq7" not in masked
    assert len(masked) == len(text) and masked.count("\n") == text.count("\n")
    assert masked.startswith("first\n") and masked.endswith("\x1b[0m last")
    assert json.loads(mask(json.dumps(text))) == masked
    assert json.loads(json.loads(mask(json.dumps(json.dumps(text))))) == masked


def test_a_token_that_grep_has_coloured_is_masked():
    assert mask(f"\x1b[01;31m\x1b[Ksk-\x1b[m\x1b[K{SECRET}") == "\x1b[01;31m\x1b[Ksk-\x1b[m\x1b[K" + "*" * 42


def test_an_aws_key_id_is_masked():
    assert mask("id=AKIA" + "Q7" * 8 + ";") == "id=AKIA" + "*" * 16 + ";"


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdef0123456789",
        "sk-learn-compatible-estimator-wrapper",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "http://localhost:8080/@me",
        "Bearer $TOKEN",
        "-----BEGIN PUBLIC KEY-----\n" + SECRET,
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize("longest", [40, 3000, 200_000])
def test_pieces_are_masked_as_their_whole_would_be(longest):
    chance = random.Random(longest)
    text = " ".join(chance.choice(TOKENS) for _ in range(5000))
    pieces, start = [], 0
    while start < len(text):
        pieces.append(text[start : (start := start + chance.randint(1, longest))])
    masked = list(mask_pieces(pieces))
    assert list(map(len, masked)) == list(map(len, pieces))
    assert "".join(masked) == mask(text)
