/* A Sampler's rows, from one token to the next. `params` is a bytearray of their tkd_params, which
 * point at no history, and `histories` a tuple of capsules. */
#ifndef LOOP_H
#define LOOP_H

#include "arrays.h"

/* (params, histories, tokens, mirostat_mu, adaptive_mean): moves on each row that has a token.
 * Returns a status. */
PyObject *advance(PyObject *module, PyObject *arguments);

/* (context, logits, tokens, layout), where the tokens are int64 and the layout is (params,
 * histories, dtype, vocab, stride, whatever the params point at). Samples, and advances if every
 * row is good. Returns whether it did. */
PyObject *step(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
