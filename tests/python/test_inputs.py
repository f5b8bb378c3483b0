"""Options that broadcast, boolean masks, DLPack, and what the functions say of themselves."""

import inspect
import pydoc
import typing

import numpy as np
import pytest
import tokendraw

LOGITS = np.random.default_rng(0).normal(0, 2, (2, 3, 70)).astype(np.float32)


@pytest.mark.parametrize("shape", [(2, 1), (1, 3), (3,), (1,), (2, 1, 1), (2, 3, 1), (1, 1)])
def test_numbers_broadcast(shape):
    given = np.arange(1, np.prod(shape) + 1).reshape(shape)
    whole = np.broadcast_to(given[..., 0] if len(shape) == 3 else given, (2, 3))
    expected = tokendraw.probs(LOGITS, top_k=whole, temperature=whole / 2)
    assert np.array_equal(tokendraw.probs(LOGITS, top_k=given, temperature=given / 2), expected)
    if len(shape) > 1 and shape != (2, 3, 1):  # nested lists of that shape give each row a list
        as_lists = {"top_k": given.tolist(), "temperature": (given / 2).tolist()}
        assert np.array_equal(tokendraw.probs(LOGITS, **as_lists), expected)


def test_lists_of_ids_broadcast():
    allowed = np.array([[[1, 2]], [[3, 4]]])
    for given in (allowed, allowed.tolist()):
        tokens = tokendraw.sample(LOGITS, allowed=given).tokens
        assert np.isin(tokens[0], [1, 2]).all() and np.isin(tokens[1], [3, 4]).all()
    for given in (np.ones(2), np.ones((3, 1)), [[1], [1], [1]]):
        with pytest.raises(tokendraw.Error, match="temperature needs one value"):
            tokendraw.sample(LOGITS, temperature=given)


def test_rows_that_share_a_broadcast_seed_have_streams_of_their_own():
    flat = np.zeros((2, 3, 5000), np.float32)
    for seeds in (np.array([[5], [6]]), [[5], [6]]):
        tokens = tokendraw.sample(flat, seed=seeds).tokens.tolist()
        assert tokens == [tokendraw.sample(flat[0], seed=seed).tokens.tolist() for seed in (5, 6)]


def test_a_boolean_mask():
    mask = np.random.default_rng(1).random(LOGITS.shape) < 0.5
    for given in (mask, mask[0, 0], mask[:, :1], mask.tolist(), mask[0, 0].tolist()):
        expected = np.where(given, LOGITS, -np.inf)
        assert np.array_equal(tokendraw.edit_logits(LOGITS, mask=given), expected)
    edited = tokendraw.edit_logits(LOGITS[0, :2], mask=[None, mask[0, 1]], vocab_size=65)
    assert np.array_equal(np.isfinite(edited), [[True] * 65, mask[0, 1, :65]])
    for given, cause in ((mask[..., 1:], "last axis of 70"), (mask * 1, "must hold bools")):
        with pytest.raises(tokendraw.Error, match=cause):
            tokendraw.sample(LOGITS, mask=given)
    with pytest.raises(tokendraw.Error, match="not both"):
        tokendraw.sample(LOGITS, mask=mask, bitmask=[1, 1, 1])


class Foreign:
    """An array that has nothing but DLPack."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **wishes):
        return self.array.__dlpack__(**wishes)

    def __dlpack_device__(self):
        return self.device


def test_dlpack():
    options = {"temperature": np.full((2, 3), 0.5), "banned": np.array([1, 2]), "seed": np.array(1)}
    foreign = {name: Foreign(value) for name, value in options.items()}
    for logits in (LOGITS, LOGITS.astype(np.float16)[:, 1:]):
        given = {**foreign, "temperature": 0.5} if logits.shape[1] == 2 else foreign
        expected = tokendraw.probs(logits, **options | {"temperature": 0.5})
        assert np.array_equal(tokendraw.probs(Foreign(logits), **given), expected)
    assert tokendraw.score(Foreign(LOGITS), Foreign(LOGITS.argmax(-1))).rank.max() == 1
    with pytest.raises(tokendraw.Error, match="logits is on a GPU"):
        tokendraw.sample(Foreign(LOGITS, (2, 0)))


WITH_OPTIONS = ["sample", "probs", "edit_logits", "score", "verify", "beam_step", "Sampler"]


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_help_shows_the_options(name):
    function = getattr(tokendraw, name)
    parameters, text = inspect.signature(function).parameters, pydoc.render_doc(function)
    for option in tokendraw.Options.__annotations__:
        is_taken = name != "Sampler" or option not in ("uniforms", "grammar")
        assert (option in parameters) == is_taken and (f" {option}: " in text or not is_taken)
    assert parameters["dry_base"].default == 1.75 and "temperature: 0 is greedy" in text


def test_the_type_hints_resolve():
    public = [getattr(tokendraw, name) for name in tokendraw.__all__ if name != "__version__"]
    members = [each for kind in public if inspect.isclass(kind) for each in vars(kind).values()]
    for each in public + [member for member in members if inspect.isfunction(member)]:
        typing.get_type_hints(each)
    hint = typing.get_type_hints(tokendraw.sample)["options"]
    assert typing.get_args(hint) == (tokendraw.Options,)


def test_uniforms_may_be_given_end_to_end_or_in_one_outer_list():
    flat = np.zeros((2, 4))
    tokens = tokendraw.sample(flat, n=2, uniforms=[0.1, 0.3, 0.6, 0.9]).tokens
    assert tokens.tolist() == [[0, 1], [2, 3]]
    assert tokendraw.sample(flat, uniforms=[[0.3, 0.9]]).tokens.tolist() == [1, 3]


def test_logits_may_be_an_array_of_objects():
    assert tokendraw.sample(np.array([0.0, 99], object)).tokens == 1


def test_an_array_on_a_gpu_is_named():
    class OnGpu:
        __cuda_array_interface__ = {"shape": (2,), "typestr": "<f4", "data": (8, False)}  # noqa: RUF012

    with pytest.raises(tokendraw.Error, match=r"GPU|CPU|device"):
        tokendraw.sample(OnGpu())


def test_a_preprocessor_is_not_run_on_rows_that_are_all_outside():
    result = tokendraw.sample(
        np.zeros((1, 3)), rows=[5], preprocessors=[pytest.fail], on_error="status"
    )
    assert "row index" in tokendraw.status_message(result.status[0]).replace("_ind", " ind")
