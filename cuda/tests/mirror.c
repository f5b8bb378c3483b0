#include "mirror.h"

#include "math/numerics.h"

mirror_settings mirror;

static struct {
    void *device, *host; /* an output has both */
    size_t bytes;
} copies[1024];
static size_t copy_count;

tkd_context *device(void) { return (tkd_context *)&mirror; }

void pretend_shared_memory(int bytes) {
#ifdef TKD_CUDA_IS_EMULATED
    emulated_shared_bytes = bytes;
#else
    (void)bytes;
#endif
}

void *new_on_device(size_t bytes) {
    ck_assert_uint_lt(copy_count, COUNT(copies));
    void *memory = NULL;
    CUDA(cudaMalloc(&memory, bytes ? bytes : 1));
    copies[copy_count].host = NULL;
    copies[copy_count].bytes = bytes;
    return copies[copy_count++].device = memory;
}

void *on_device(const void *host, size_t bytes) {
    void *memory = host ? new_on_device(bytes) : NULL;
    if (host && bytes)
        CUDA(cudaMemcpy(memory, host, bytes, cudaMemcpyHostToDevice));
    return memory;
}

void free_device_memory(void) {
    while (copy_count)
        CUDA(cudaFree(copies[--copy_count].device));
}

/* Copies a list to the device. A list longer than the limit must not be read, so it gets no
 * entries. A misaligned list stays misaligned. */
static const void *list(const void *entries, size_t count, size_t size) {
    const char *copy = on_device(entries, count <= TKD_MAX_LIST ? count * size : 0);
    return copy ? copy + (uintptr_t)entries % 4 : NULL;
}

static void move_ids(tkd_ids *own) { own->ids = list(own->ids, own->count, sizeof(int32_t)); }

static void move_lists(tkd_params *params, size_t uniforms) {
    move_ids(&params->prompt);
    move_ids(&params->output);
    move_ids(&params->allowed);
    move_ids(&params->banned);
    move_ids(&params->query);
    params->uniforms = list(params->uniforms, uniforms, sizeof(double));
    params->counts = list(params->counts, params->counts_count, sizeof(tkd_count));
    params->bias = list(params->bias, params->bias_count, sizeof(tkd_bias));
    params->bitmask = list(params->bitmask, params->bitmask_words, sizeof(uint32_t));
}

static tkd_batch move_batch(tkd_batch batch, size_t rows, size_t draws) {
    size_t element = tkd_dtype_size(batch.dtype), bytes = batch.params_count * batch.params_size;
    if (batch.row_pointers) {
        const void **pointers = temporary(batch.rows, sizeof *pointers);
        for (size_t row = 0; row < batch.rows; row++)
            pointers[row] = on_device(batch.row_pointers[row], batch.vocab * element);
        batch.row_pointers = on_device(pointers, batch.rows * sizeof *pointers);
    } else {
        batch.logits =
            on_device(batch.logits, ((batch.rows - 1) * batch.stride + batch.vocab) * element);
    }
    batch.row_indices = on_device(batch.row_indices, rows * sizeof(int32_t));
    char *sets = memcpy(temporary(bytes, 1), batch.params, bytes);
    for (size_t at = 0; batch.params_size >= sizeof(tkd_params) && at < bytes;
         at += batch.params_size)
        move_lists((tkd_params *)(sets + at), batch.params_count == 1 ? rows * draws : draws);
    batch.params = on_device(sets, bytes);
    return batch;
}

static void *output(void *host, size_t count) {
    void *memory = on_device(host, count * 4);
    if (memory)
        copies[copy_count - 1].host = host;
    return memory;
}

static tkd_outputs move_outputs(tkd_outputs all, size_t rows, size_t vocab) {
    size_t drawn = rows * all.draws;
    all.tokens = output(all.tokens, drawn);
    all.status = output(all.status, rows);
    all.logprobs = output(all.logprobs, drawn);
    all.ranks = output(all.ranks, drawn);
    all.top_ids = output(all.top_ids, rows * all.top_n);
    all.top_logprobs = output(all.top_logprobs, rows * all.top_n);
    all.query_logprobs = output(all.query_logprobs, rows * all.query_width);
    all.kept_ids = output(all.kept_ids, rows * all.kept_width);
    all.kept_probs = output(all.kept_probs, rows * all.kept_width);
    all.kept_counts = output(all.kept_counts, rows);
    all.probs = output(all.probs, rows * vocab);
    all.mirostat_mu = output(all.mirostat_mu, drawn);
    all.adaptive_mean = output(all.adaptive_mean, drawn);
    all.entropy = output(all.entropy, rows);
    all.finished = output(all.finished, rows * all.draws);
    all.top_wanted = on_device(all.top_wanted, rows * sizeof *all.top_wanted);
    return all;
}

static size_t count_edited_rows(const tkd_batch *batch, size_t rows) {
    size_t count = 0;
    for (size_t row = 0; row < rows; row++) {
        const tkd_params *params = batch->params + (batch->params_count == 1 ? 0 : row);
        count += (tkd_cuda_needs(params) & TKD_CUDA_NEEDS_COPY) != 0;
    }
    return count - mirror.missing_copies;
}

static tkd_status run(const tkd_batch *batch, const int32_t *scored, tkd_outputs outputs,
                      size_t rows) {
    size_t edited = mirror.counts_edited_rows ? count_edited_rows(batch, rows) : TKD_ALL;
    size_t bytes = tkd_cuda_workspace_bytes_for(mirror.rows_at_once ? mirror.rows_at_once : rows,
                                                edited, !mirror.lacks_lists, batch->vocab);
    tkd_cuda_launch launch = tkd_cuda_launch_of(NULL, new_on_device(bytes), bytes);
    launch.blocks_per_row = mirror.blocks_per_row;
    launch.threads = mirror.threads;
    launch.edited_rows = edited;
    tkd_batch moved = move_batch(*batch, rows, outputs.tokens && !scored ? outputs.draws : 0);
    outputs = move_outputs(outputs, rows, batch->vocab);
    tkd_status status = scored
                            ? tkd_cuda_score(&launch, &moved, on_device(scored, rows * 4), &outputs)
                            : tkd_cuda_sample(&launch, &moved, &outputs);
    ck_assert_msg(status != TKD_ERR_CUDA, "%s", tkd_cuda_last_error());
    CUDA(cudaStreamSynchronize(NULL));
    for (size_t i = 0; i < copy_count; i++)
        if (copies[i].host && copies[i].bytes)
            CUDA(cudaMemcpy(copies[i].host, copies[i].device, copies[i].bytes,
                            cudaMemcpyDeviceToHost));
    free_device_memory();
    return status;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
tkd_status __real_tkd_sample(tkd_context *, const tkd_batch *, const tkd_outputs *);
tkd_status __real_tkd_probs(tkd_context *, const tkd_batch *, float *, tkd_status *);
tkd_status __real_tkd_score(tkd_context *, const tkd_batch *, const int32_t *, const tkd_outputs *);

/* Returns what the call would on the host. */
static tkd_status call_on_device(const tkd_batch *batch, const int32_t *scored,
                                 tkd_outputs outputs) {
    size_t rows = batch->row_index_count == TKD_ALL ? batch->rows : batch->row_index_count;
    outputs.status = outputs.status ? outputs.status : temporary(rows, sizeof *outputs.status);
    tkd_status status = run(batch, scored, outputs, rows);
    for (size_t row = 0; row < rows && status <= TKD_ERR_ROWS; row++) {
        if (outputs.status[row] == TKD_ERR_NOT_ON_GPU && mirror.falls_back)
            return scored ? __real_tkd_score(reference(), batch, scored, &outputs)
                          : __real_tkd_sample(reference(), batch, &outputs);
        status = outputs.status[row] == TKD_OK ? status : TKD_ERR_ROWS;
    }
    mirror.calls_served++;
    return status;
}

tkd_status __wrap_tkd_sample(tkd_context *context, const tkd_batch *batch,
                             const tkd_outputs *outputs) {
    return context == device() ? call_on_device(batch, NULL, *outputs)
                               : __real_tkd_sample(context, batch, outputs);
}

tkd_status __wrap_tkd_probs(tkd_context *context, const tkd_batch *batch, float *probs,
                            tkd_status *status) {
    tkd_outputs outputs = tkd_outputs_of(NULL, status);
    outputs.probs = probs;
    return context == device() ? call_on_device(batch, NULL, outputs)
                               : __real_tkd_probs(context, batch, probs, status);
}

tkd_status __wrap_tkd_score(tkd_context *context, const tkd_batch *batch, const int32_t *tokens,
                            const tkd_outputs *outputs) {
    if (context == device() && outputs->gradient)
        context = reference();
    return context == device() ? call_on_device(batch, tokens, *outputs)
                               : __real_tkd_score(context, batch, tokens, outputs);
}

/* The vectors also call edit_logits, verify and beam_step. The device lacks them, so the reference
 * serves. */
tkd_status __real_tkd_edit_logits(tkd_context *, const tkd_batch *, float *, tkd_status *);
tkd_status __real_tkd_verify(tkd_context *, const tkd_batch *, const tkd_drafts *);
tkd_status __real_tkd_beam_step(tkd_context *, const tkd_batch *, const tkd_beams *);

tkd_status __wrap_tkd_edit_logits(tkd_context *context, const tkd_batch *batch, float *edited,
                                  tkd_status *status) {
    return __real_tkd_edit_logits(context == device() ? reference() : context, batch, edited,
                                  status);
}

tkd_status __wrap_tkd_verify(tkd_context *context, const tkd_batch *batch,
                             const tkd_drafts *drafts) {
    return __real_tkd_verify(context == device() ? reference() : context, batch, drafts);
}

tkd_status __wrap_tkd_beam_step(tkd_context *context, const tkd_batch *batch,
                                const tkd_beams *beams) {
    return __real_tkd_beam_step(context == device() ? reference() : context, batch, beams);
}

/* The reference also serves the calls on samplers. test_samplers.c tests the device's own. */
tkd_status __real_tkd_sample_next(tkd_context *, const tkd_batch *, tkd_sampler *const *,
                                  const tkd_outputs *);
tkd_status __real_tkd_draw_next(tkd_context *, const tkd_batch *, tkd_sampler *const *,
                                const tkd_outputs *);

tkd_status __wrap_tkd_sample_next(tkd_context *context, const tkd_batch *batch,
                                  tkd_sampler *const *samplers, const tkd_outputs *outputs) {
    return __real_tkd_sample_next(context == device() ? reference() : context, batch, samplers,
                                  outputs);
}

tkd_status __wrap_tkd_draw_next(tkd_context *context, const tkd_batch *batch,
                                tkd_sampler *const *samplers, const tkd_outputs *outputs) {
    return __real_tkd_draw_next(context == device() ? reference() : context, batch, samplers,
                                outputs);
}

tkd_status __real_tkd_replay(tkd_context *, const tkd_batch *, tkd_sampler *const *, tkd_ids,
                             const int32_t *, const tkd_outputs *);

tkd_status __wrap_tkd_replay(tkd_context *context, const tkd_batch *batch,
                             tkd_sampler *const *samplers, tkd_ids lengths, const int32_t *tokens,
                             const tkd_outputs *outputs) {
    return __real_tkd_replay(context == device() ? reference() : context, batch, samplers, lengths,
                             tokens, outputs);
}
/* NOLINTEND(bugprone-reserved-identifier) */
