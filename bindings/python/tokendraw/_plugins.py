"""Entry points. An engine loads every installed plug-in, so these do nothing until asked."""

import os

from ._errors import Error


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no", "off")


def register_vllm() -> None:
    if _is_on("TOKENDRAW_VLLM"):
        from .vllm import install

        install()


def register_sglang() -> None:
    if not _is_on("TOKENDRAW_SGLANG"):
        return
    try:
        from .sglang import install

        install()
    except (Error, ImportError) as error:
        # SGLang logs an Exception from a plug-in, and starts without it.
        raise SystemExit(f"tokendraw cannot start: {error}") from error
