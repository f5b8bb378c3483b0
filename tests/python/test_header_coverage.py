"""Whatever the header declares reaches every file that must know of it."""

import re
from pathlib import Path

import pytest
import tokendraw
from test_command import run
from tokendraw import _native, _schema

ROOT = Path(__file__).resolve().parents[2]
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/tokendraw.h").read_text(), flags=re.DOTALL)
ABI = (ROOT / "tests/frozen/abi.txt").read_text()
STRUCTS = dict(re.findall(r"typedef struct (tkd_\w+) \{(.*?)\}", HEADER, re.DOTALL))
FIELDS = {name: re.findall(r"(\w+)(?:\[\w+\])?[,;]", body) for name, body in STRUCTS.items()}
COUNTS = {"bias_count", "counts_count", "bitmask_words"}
NUMBERS = re.findall(r"^ +(?:float|double|int32_t) (\w+);", STRUCTS["tkd_params"], re.MULTILINE)


def test_the_library_describes_every_number():
    assert len(NUMBERS) > 20 and set(NUMBERS) == _native.NUMBERS.keys()


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_is_known_everywhere(name):
    assert name in tokendraw.Options.__annotations__
    assert name in tokendraw.status_message(_native.NUMBERS[name][0])
    assert f"`{name}" in (ROOT / "docs/python.md").read_text()


def test_the_command_has_every_option():
    renamed = {"uniforms": "uniform", "bad_words_ids": "bad_words", "vocab_size": "vocab"}
    for_programs_only = {"bitmask", "mask", "rules", "preprocessors", "grammar", "on_error"}
    usage = run("--help")[1]
    for name in tokendraw.Options.__annotations__.keys() - for_programs_only:
        assert f"--{renamed.get(name, name).replace('_', '-')} " in usage


def test_python_lays_out_every_field():
    assert set(FIELDS["tkd_params"]) - _native.PARAMS_LAYOUT.keys() == COUNTS | {
        "size",
        "reserved",
        "reserved_too",
    }


def test_the_schema_has_every_option_and_output():
    assert tokendraw.Options.__annotations__.keys() == {*_schema.ROW_OPTIONS, *_schema.CALL_OPTIONS}
    assert list(tokendraw.Result.__annotations__) == list(_schema.OUTPUTS)
    described = {name for own in _schema.OUTPUTS.values() for name in (own.field, own.last_axis)}
    assert set(FIELDS["tkd_outputs"]) - described == {
        "size",
        "probs",
        "top_wanted",
        "gradient",
        "gradient_width",
        "logprob_weights",
        "entropy_weights",
    }


def test_every_rule_is_named_documented_and_accepted():
    rules = re.findall(r"TKD_RULE_(\w+) =", HEADER)
    assert set(rules) == _native.RULES.keys()
    for rule in rules:
        assert f"| `{rule}` |" in (ROOT / "docs/sampling.md").read_text()
        assert tokendraw.sample([0], rules={rule.lower(): True}).tokens == 0


def test_every_status_has_a_message():
    for name, value in re.findall(r"(TKD_ERR_\w+) = (\d+)", HEADER):
        assert _native.status_message(int(value)) != "unknown status", name


def test_the_abi_file_pins_every_field_and_value():
    for struct, fields in FIELDS.items():
        for field in fields:
            assert f"field {struct} {field} " in ABI, (
                "add 'field STRUCT NAME OFFSET SIZE' to abi.txt"
            )
    for name in re.findall(r"(TKD_\w+) =", HEADER):
        assert f"value {name} " in ABI, "add 'value NAME NUMBER' to abi.txt"


def test_the_vectors_have_every_step_rule_field_and_output():
    text = (ROOT / "tools/vectors/vectors.txt").read_text()
    lines = [line.split() for line in text.splitlines() if line and line[0] != "#"]

    def words_after(*keys):
        return {word for line in lines if line[0] in keys for word in line[1:]}

    keys = {line[0] for line in lines}
    assert set(FIELDS["tkd_params"]) - keys == COUNTS | {"size", "reserved", "reserved_too"}
    assert set(FIELDS["tkd_outputs"]) - keys - words_after("expect", "digest") == {"size"}
    assert words_after("rules") == _native.RULES.keys()
    assert words_after("order") == _native.STEPS.keys()
