"""What the tests give SGLang's server: a logit processor, and a second plug-in."""

from sglang.srt.sampling.custom_logit_processor import CustomLogitProcessor


class Corrupt(CustomLogitProcessor):
    def __call__(self, logits, custom_param_list=None):
        for row, own in enumerate(custom_param_list):
            logits[row] = float(own["fill"])
            logits[row, own["spare"]] = 0
        return logits


def allow_deterministic_mode():
    """On a CPU, SGLang refuses deterministic mode for its attention and matrix kernels."""
    from sglang.srt.arg_groups import choices
    from sglang.srt.model_executor.model_runner import ModelRunner

    choices.DETERMINISTIC_ATTENTION_BACKEND_CHOICES.append("torch_native")
    ModelRunner.maybe_enable_batch_invariant_mode = lambda self: None
