"""Calls the C library through a foreign-function interface, as any language can: here, ctypes.

A binding may cut each struct as short as it is here, but must end it on a pointer's boundary.
The initialisers record that size, and the library gives the later fields their defaults."""

import ctypes as c
import sys


class Params(c.Structure):
    _fields_ = (
        ("size", c.c_uint32), ("rules", c.c_uint32), ("temperature", c.c_float),
        ("top_k", c.c_int32), ("top_p", c.c_double), ("min_p", c.c_double), ("seed", c.c_uint64),
        ("step", c.c_uint64), ("stream", c.c_uint32), ("min_keep", c.c_int32),
        ("uniforms", c.c_void_p),
    )  # fmt: skip


class Batch(c.Structure):
    _fields_ = (
        ("size", c.c_uint32), ("dtype", c.c_uint32), ("logits", c.c_void_p), ("rows", c.c_size_t),
        ("vocab", c.c_size_t), ("stride", c.c_size_t), ("params", c.c_void_p),
        ("params_count", c.c_size_t), ("params_size", c.c_size_t), ("row_indices", c.c_void_p),
        ("row_index_count", c.c_size_t),
    )  # fmt: skip


class Outputs(c.Structure):
    _fields_ = (
        ("size", c.c_uint32), ("draws", c.c_uint32), ("tokens", c.c_void_p), ("status", c.c_void_p),
    )  # fmt: skip


def main() -> None:
    library = c.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libtokendraw.so.0")
    library.tkd_status_message.restype = c.c_char_p
    size = c.c_size_t
    logits = (c.c_float * 6)(1.0, 3.5, 0.2, 3.0, -1.0, 2.5)
    token, context = c.c_int32(), c.c_void_p()

    params, batch, outputs = Params(), Batch(), Outputs()
    library.tkd_params_init(c.byref(params), size(c.sizeof(params)))
    params.temperature, params.top_k, params.top_p, params.seed = 0.8, 3, 0.95, 42
    library.tkd_batch_init(
        c.byref(batch), size(c.sizeof(batch)), logits, size(1), size(len(logits)), c.byref(params)
    )
    library.tkd_outputs_init(c.byref(outputs), size(c.sizeof(outputs)), c.byref(token), None)

    status = library.tkd_context_create(None, c.byref(context))
    status = status or library.tkd_sample(context, c.byref(batch), c.byref(outputs))
    library.tkd_context_destroy(context)
    print(f"token {token.value} ({library.tkd_status_message(status).decode()})")


if __name__ == "__main__":
    main()
