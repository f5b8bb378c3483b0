/* A call over slices. Each function here needs the GIL. */
#ifndef SPLITS_H
#define SPLITS_H

#include "arrays.h"
#include "tokendraw.h"

/* From a context's capsule. Returns a capsule, or a status. */
PyObject *new_split(PyObject *module, PyObject *context);

/* `rank` is (split, first id, count, tag, exchange), and the batch's logits and stride are those of
 * its slice. `exchange` takes this rank's message, and returns a tuple of every rank's. Returns the
 * status. */
PyObject *sample_slices(PyObject *rank, const tkd_batch *batch, const tkd_outputs *outputs);

#endif
