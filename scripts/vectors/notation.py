"""A case, and the notation of its values. header.txt is the specification."""

import struct
from dataclasses import dataclass

Settings = dict[str, float | str]


@dataclass(frozen=True)
class Case:
    name: str
    call: str
    rows: list[str]  # each may end with a newline and a "set" line
    outputs: str
    settings: Settings
    more_params: tuple[Settings, ...] = ()
    # The parameters and rules that the case is about. Its outputs must depend on each.
    shows: str = ""


class Generator:
    def __init__(self, seed: int) -> None:
        self.state = seed

    def next(self) -> int:
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return self.state >> 32

    def below(self, bound: int) -> int:
        return self.next() * bound >> 32


def words(text: float | str) -> list[str]:
    return str(text).replace(":", " ").split()


def reals(text: float | str) -> list[float]:
    return [float(word) for word in words(text)]


def integers(text: float | str) -> list[int]:
    if not str(text).startswith("random"):
        return [int(word) for word in words(text)]
    seed, count, bound = map(int, words(text)[1:])
    generator = Generator(seed)
    return [generator.below(bound) for _ in range(count)]


def noise(seed: int, levels: int, step: float, length: int) -> list[float]:
    generator, row = Generator(seed), []
    for _ in range(length):
        zeros = 32 - generator.next().bit_length()
        row.append(((zeros - 4) * levels + generator.below(levels)) * step)
    return row


def logits(text: str, length: int) -> list[float]:
    text, _, replaced = text.partition("\nset ")
    kind, *values = words(text)
    if kind == "ramp":
        row = [token * float(values[0]) for token in range(length)]
    elif kind == "noise":
        row = noise(int(values[0]), int(values[1]), float(values[2]), length)
    else:
        row = reals(text)
    if len(row) != length:
        raise ValueError(f"the row {text!r} does not hold {length} logits")
    pairs = reals(replaced)
    for token, value in zip(pairs[::2], pairs[1::2], strict=True):
        row[int(token)] = value
    return row


def shortest_decimal(bits: int) -> str:
    """For the float32 with these bits."""
    stored = struct.pack("=I", bits)
    (value,) = struct.unpack("=f", stored)
    for digits in range(1, 9):
        near = float(f"{value:.{digits}g}")
        if abs(near) <= 3.4028235e38 and struct.pack("=f", near) == stored:
            return repr(near).removesuffix(".0")
    return f"{value:.9g}"


def digest(entries: list[int]) -> int:
    state = 2166136261
    for bits in entries:
        state = (state ^ bits) * 16777619 % 2**32
        state ^= state >> 15
    return state
