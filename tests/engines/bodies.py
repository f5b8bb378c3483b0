"""Seeded requests, in the shapes and spellings that clients send, good and bad."""

import json
import random

import pytest
import tokendraw

# What a client may put where a number, an integer or a flag belongs.
NUMBERS = [0, 0.0, 1, 1.0, 2, 0.25, 0.5, 0.9, 1.5, 1e-3, 1e-9, -0.5, -1, 2.5, 9, -3]
INTEGERS = [0, 1, 2, 5, 40, 40.0, -1, -5, 1.5, 10**6, 2**63 - 1, 2**63, -(2**63) - 1]
FLAGS = [True, True, False, 0, 1, 2, 1.0, "true", "False", "yes", "0", "maybe"]
TEXTS = ["0.5", " 1 ", "1e-1", "+2", "5.0", "1_0", ".5", "-1", "inf", "nan", "", "warm", "\u0661"]
OTHERS = [None, None, True, False, [], [1], {}, 10**400, float("nan"), float("inf")]


def bodies(count, usual, odd=()):
    """Yields `count` bodies, each with a few of the fields in `usual`, which lists their values.
    Some fields take a value from `odd` instead."""
    chance = random.Random(0)
    for _ in range(count):
        yield {
            name: chance.choice(odd if odd and chance.random() < 0.25 else usual[name])
            for name in chance.sample(sorted(usual), chance.randint(1, 4))
        }


def options_or_none(body, engine, **keywords):
    """The body's options, or None if it is refused. It goes through JSON, as to a server. Any
    exception other than Error fails the test."""
    try:
        return tokendraw.from_request(json.dumps(body), engine, **keywords)
    except tokendraw.Error:
        return None


def assert_agree(cases):
    """Each case is a body, our reading and the engine's, with None for a refusal."""
    verdicts = []
    for body, ours, theirs in cases:
        assert (ours is None) == (theirs is None), (body, ours, theirs)
        for name, value in (theirs or {}).items():
            is_inexact = isinstance(value, float | dict)
            assert ours[name] == (pytest.approx(value) if is_inexact else value), (body, name)
        verdicts.append(theirs is None)
    assert 0.05 < sum(verdicts) / len(verdicts) < 0.9, "both verdicts must be common"
