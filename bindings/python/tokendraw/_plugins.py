"""Entry points. An engine loads every installed plug-in, so these do nothing until asked."""

import os


def register_vllm() -> None:
    if os.environ.get("TOKENDRAW_VLLM") == "1":
        from .vllm import install

        install()


def register_sglang() -> None:
    if os.environ.get("TOKENDRAW_SGLANG") == "1":
        from .sglang import install

        install()
