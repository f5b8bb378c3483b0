/* The host's part of a call: checks what the host can see, and enqueues the rows in sub-batches. */
#include "api/call.h"
#include "kernels.h"
#include "needs.h"
#include "params/defaults.h"
#include "params/outputs.h"
#include "request/validity.h"
#include "runtime/platform.h"
#include "steps/table.h"

#define WORKSPACE_ALIGNMENT 16
#define MOST_SUB_BATCH_ROWS 65535 /* the height of a grid */
/* Where only some rows have a copy, each finds its own by a look at all the rows before it. */
#define MOST_ROWS_WITH_FEWER_COPIES 1024

static _Thread_local const char *last_error = "";

const char *tkd_cuda_last_error(void) { return last_error; }

static tkd_status outcome_of(const char *error) {
    last_error = error ? error : last_error;
    return error ? TKD_ERR_CUDA : TKD_OK;
}

tkd_status tkd_cuda_prepare(void) { return outcome_of(tkd_gpu_load()); }

void tkd_cuda_launch_init(tkd_cuda_launch *launch, size_t size, void *stream, void *workspace,
                          size_t workspace_bytes) {
    tkd_cuda_launch known = {.stream = stream,
                             .workspace = workspace,
                             .workspace_bytes = workspace_bytes,
                             .edited_rows = TKD_ALL};
    tkd_write_struct(launch, size, &known, sizeof known);
}

uint32_t tkd_cuda_needs(const tkd_params *params) {
    tkd_params known;
    if (!params)
        return 0;
    uint32_t needs = tkd_needs_copy(params) * TKD_CUDA_NEEDS_COPY;
    if (tkd_read_params(&known, params) != TKD_OK)
        return needs;
    return needs | tkd_asks_for_another_step(&known) * TKD_CUDA_NEEDS_HOST |
           tkd_needs_list(&known) * TKD_CUDA_NEEDS_LIST;
}

static size_t most_sub_batch_rows(size_t rows, size_t edited_rows) {
    bool has_fewer = edited_rows && edited_rows < rows;
    return tkd_min_size(rows, has_fewer ? MOST_ROWS_WITH_FEWER_COPIES : MOST_SUB_BATCH_ROWS);
}

static size_t sub_batch_bytes(size_t rows, size_t edited_rows, bool with_lists, size_t vocab) {
    return tkd_gpu_workspace_bytes(rows, tkd_min_size(rows, edited_rows), with_lists, vocab);
}

size_t tkd_cuda_workspace_bytes_for(size_t rows, size_t edited_rows, uint32_t with_lists,
                                    size_t vocab) {
    if (rows > TKD_MAX_ROWS || vocab < 1 || vocab > TKD_MAX_VOCAB)
        return 0;
    return sub_batch_bytes(most_sub_batch_rows(rows, edited_rows), edited_rows, with_lists, vocab);
}

size_t tkd_cuda_workspace_bytes(size_t rows, size_t vocab) {
    return tkd_cuda_workspace_bytes_for(rows, TKD_ALL, true, vocab);
}

static size_t rows_that_fit(const tkd_cuda_launch *launch, size_t rows, size_t vocab) {
    size_t least = 0, most = most_sub_batch_rows(rows, launch->edited_rows);
    while (least < most) {
        size_t middle = (least + most + 1) / 2;
        if (sub_batch_bytes(middle, launch->edited_rows, false, vocab) <= launch->workspace_bytes)
            least = middle;
        else
            most = middle - 1;
    }
    return least;
}

static tkd_gpu_tables copy_tables(void) {
    tkd_gpu_tables tables = {.params = tkd_default_params()};
    for (const tkd_option *each; (each = tkd_option_at(tables.option_count));) {
        assert(tables.option_count < TKD_GPU_MOST_OPTIONS);
        tables.options[tables.option_count++] = (tkd_gpu_option){
            (uint16_t)each->offset, (uint16_t)each->type, each->status, each->least, each->most};
    }
    for (const tkd_step_slot *each = tkd_step_slots; each < tkd_step_slots + tkd_step_slot_count;
         each++) {
        if (!(TKD_GPU_FILTERS >> each->step->number & 1))
            continue;
        assert(tables.slot_count < TKD_GPU_MOST_SLOTS);
        tables.slots[tables.slot_count++] =
            (tkd_gpu_step_slot){each->step->number, each->when, each->unless};
    }
    while (tkd_step_numbered(tables.last_step + 1))
        tables.last_step++;
    return tables;
}

static tkd_status read_launch(tkd_cuda_launch *launch, const tkd_cuda_launch *given) {
    *launch = (tkd_cuda_launch){.edited_rows = TKD_ALL};
    tkd_status status =
        tkd_read_struct(launch, sizeof *launch, given, offsetof(tkd_cuda_launch, edited_rows));
    bool is_shaped = launch->blocks_per_row <= TKD_CUDA_MAX_BLOCKS_PER_ROW &&
                     launch->threads <= TKD_CUDA_MAX_THREADS && launch->threads % 32 == 0;
    return status == TKD_OK && !is_shaped ? TKD_ERR_LAUNCH_SHAPE : status;
}

/* One misaligned access would end every stream of the process. */
static bool is_aligned(const tkd_gpu_sub_batch *sub_batch) {
    const tkd_outputs *out = &sub_batch->outputs;
    const void *words[] = {out->tokens,
                           out->status,
                           out->logprobs,
                           out->ranks,
                           out->top_ids,
                           out->top_logprobs,
                           out->query_logprobs,
                           out->kept_ids,
                           out->kept_probs,
                           out->kept_counts,
                           out->probs,
                           out->mirostat_mu,
                           out->top_wanted,
                           out->adaptive_mean,
                           out->entropy,
                           out->finished,
                           sub_batch->scored,
                           sub_batch->batch.row_indices,
                           sub_batch->step.bitmasks,
                           sub_batch->step.has_failed,
                           sub_batch->step.temperature,
                           sub_batch->step.top_k};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if ((uintptr_t)words[i] % sizeof(int32_t))
            return false;
    uintptr_t wide = (uintptr_t)sub_batch->batch.params | (uintptr_t)sub_batch->batch.row_pointers |
                     (uintptr_t)sub_batch->wide_tokens | (uintptr_t)sub_batch->step.samplers |
                     (uintptr_t)sub_batch->step.top_p | (uintptr_t)sub_batch->step.min_p;
    return wide % sizeof(void *) == 0;
}

static tkd_status run_sub_batches(const tkd_cuda_launch *launch, tkd_gpu_sub_batch sub_batch,
                                  size_t rows) {
    size_t room = rows_that_fit(launch, rows, sub_batch.batch.vocab);
    if (!room || !launch->workspace || (uintptr_t)launch->workspace % WORKSPACE_ALIGNMENT)
        return TKD_ERR_WORKSPACE;
    if (!is_aligned(&sub_batch))
        return TKD_ERR_ALIGNMENT;
    tkd_gpu_tables tables = copy_tables();
    tkd_status status = launch->params ? tkd_read_params(&tables.params, launch->params) : TKD_OK;
    if (launch->params)
        sub_batch.batch.params_size = tables.params.size = sizeof tables.params;
    sub_batch.workspace = launch->workspace;
    if (!tkd_gpu_runs_once(launch->stream) || !tkd_system_seed(&sub_batch.fresh_seed))
        sub_batch.fresh_seed = TKD_NO_SEED;
    for (; status == TKD_OK && sub_batch.first_row < rows; sub_batch.first_row += room) {
        sub_batch.rows = (uint32_t)tkd_min_size(rows - sub_batch.first_row, room);
        sub_batch.copies = (uint32_t)tkd_min_size(sub_batch.rows, launch->edited_rows);
        sub_batch.has_lists = sub_batch_bytes(sub_batch.rows, sub_batch.copies, true,
                                              sub_batch.batch.vocab) <= launch->workspace_bytes;
        status = outcome_of(tkd_gpu_enqueue(launch, &tables, sub_batch));
    }
    return status;
}

/* The parameters come from the batch, the launch or the samplers. */
static tkd_status expect_params(const tkd_cuda_launch *launch, const tkd_call *call,
                                bool has_samplers) {
    if (launch->params)
        return call->batch.params || has_samplers ? TKD_ERR_PARAMS_COUNT : TKD_OK;
    return has_samplers && !call->batch.params ? TKD_OK : tkd_expect_params(call, call->rows);
}

static tkd_status check_step(const tkd_gpu_sub_batch *sub_batch) {
    const tkd_cuda_step *step = &sub_batch->step;
    if (!sub_batch->outputs.tokens || sub_batch->outputs.draws != 1)
        return TKD_ERR_OUTPUTS;
    if (!tkd_valid_bitmask(step->bitmasks, step->bitmask_words))
        return TKD_ERR_BITMASK;
    return step->samplers ? TKD_OK : TKD_ERR_NULL;
}

typedef enum { SAMPLES, SCORES, STEPS } call_kind;

/* The caller has set only sub_batch.scored for SCORES, or sub_batch.step for STEPS. */
static tkd_status start(const tkd_cuda_launch *given, const tkd_batch *batch,
                        const tkd_outputs *outputs, call_kind kind, tkd_gpu_sub_batch sub_batch) {
    tkd_cuda_launch launch;
    tkd_call call;
    tkd_status status = read_launch(&launch, given);
    if (status == TKD_OK)
        status = tkd_read_call(&call, NULL, batch);
    if (status == TKD_OK)
        status = expect_params(&launch, &call, kind == STEPS);
    if (status != TKD_OK)
        return status;
    sub_batch.batch = call.batch;
    sub_batch.wide_tokens = launch.wide_tokens;
    status = (kind == SCORES ? tkd_read_score_outputs : tkd_read_outputs)(
        &sub_batch.outputs, outputs, call.rows, call.batch.vocab);
    if (status != TKD_OK || !call.rows)
        return status;
    if ((sub_batch.wide_tokens && !sub_batch.outputs.tokens) || sub_batch.outputs.gradient)
        return TKD_ERR_OUTPUTS;
    if (kind == SCORES && !sub_batch.scored)
        return TKD_ERR_NULL;
    status = kind == STEPS ? check_step(&sub_batch) : TKD_OK;
    return status == TKD_OK ? run_sub_batches(&launch, sub_batch, call.rows) : status;
}

tkd_status tkd_cuda_sample(const tkd_cuda_launch *launch, const tkd_batch *batch,
                           const tkd_outputs *outputs) {
    return start(launch, batch, outputs, SAMPLES, (tkd_gpu_sub_batch){.scored = NULL});
}

tkd_status tkd_cuda_score(const tkd_cuda_launch *launch, const tkd_batch *batch,
                          const int32_t *tokens, const tkd_outputs *outputs) {
    return start(launch, batch, outputs, SCORES, (tkd_gpu_sub_batch){.scored = tokens});
}

tkd_status tkd_cuda_sample_next(const tkd_cuda_launch *launch, const tkd_batch *batch,
                                const tkd_cuda_step *step, const tkd_outputs *outputs) {
    tkd_gpu_sub_batch sub_batch = {.scored = NULL};
    tkd_status status =
        tkd_read_struct(&sub_batch.step, sizeof sub_batch.step, step, sizeof sub_batch.step);
    return status == TKD_OK ? start(launch, batch, outputs, STEPS, sub_batch) : status;
}
