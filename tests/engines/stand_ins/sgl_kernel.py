"""SGLang imports its compiled kernels by name, and PyPI has only their CUDA build. Without AMX it
computes with PyTorch and calls none of them."""


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*arguments, **keywords):
        raise NotImplementedError(f"sgl_kernel.{name} is not built for this CPU")

    return missing
