/* The host's part of a call: check what can be seen from here, and give the rows their turns. */
#include "call.h"
#include "kernels.h"
#include "outputs.h"
#include "platform.h"
#include "steps/table.h"
#include "structs.h"

#define WORKSPACE_ALIGNMENT 16
#define MOST_ROWS_IN_A_TURN 65535 /* the height of a grid */

static _Thread_local const char *last_error = "";

const char *tkd_cuda_last_error(void) { return last_error; }

void tkd_cuda_launch_init(tkd_cuda_launch *launch, size_t size, void *stream, void *workspace,
                          size_t workspace_bytes) {
    tkd_cuda_launch known = {
        .stream = stream, .workspace = workspace, .workspace_bytes = workspace_bytes};
    tkd_write_struct(launch, size, &known, sizeof known);
}

size_t tkd_cuda_workspace_bytes(size_t rows, size_t vocab) {
    if (rows > TKD_MAX_ROWS || vocab < 1 || vocab > TKD_MAX_VOCAB)
        return 0;
    return tkd_min_size(rows, MOST_ROWS_IN_A_TURN) * tkd_gpu_row_bytes(vocab);
}

static tkd_gpu_tables copy_tables(void) {
    tkd_gpu_tables tables = {.defaults = tkd_default_params()};
    for (const tkd_option *each; (each = tkd_option_at(tables.option_count));) {
        assert(tables.option_count < TKD_GPU_MOST_OPTIONS);
        tables.options[tables.option_count++] = (tkd_gpu_option){
            (uint16_t)each->offset, (uint16_t)each->type, each->status, each->least, each->most};
    }
    for (const tkd_place *each = tkd_places; each < tkd_places + tkd_place_count; each++) {
        if (!(TKD_GPU_FILTERS >> each->step->number & 1))
            continue;
        assert(tables.place_count < TKD_GPU_MOST_PLACES);
        tables.places[tables.place_count++] =
            (tkd_gpu_place){each->step->number, each->when, each->unless};
    }
    while (tkd_step_numbered(tables.last_step + 1))
        tables.last_step++;
    return tables;
}

static tkd_status read_launch(tkd_cuda_launch *launch, const tkd_cuda_launch *given) {
    *launch = (tkd_cuda_launch){0};
    tkd_status status = tkd_read_struct(launch, sizeof *launch, given, sizeof *launch);
    bool is_shaped = launch->blocks_per_row <= TKD_CUDA_MAX_BLOCKS_PER_ROW &&
                     launch->threads <= TKD_CUDA_MAX_THREADS && launch->threads % 32 == 0;
    return status == TKD_OK && !is_shaped ? TKD_ERR_LAUNCH_SHAPE : status;
}

/* One misaligned access would end every stream of the process. */
static bool is_aligned(const tkd_gpu_turn *turn) {
    const tkd_outputs *out = &turn->outputs;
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
                           turn->scored,
                           turn->batch.row_indices};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if ((uintptr_t)words[i] % sizeof(int32_t))
            return false;
    return ((uintptr_t)turn->batch.params | (uintptr_t)turn->batch.row_pointers) % sizeof(void *) ==
           0;
}

static tkd_status take_turns(const tkd_cuda_launch *launch, tkd_gpu_turn turn, size_t rows) {
    size_t room = launch->workspace_bytes / tkd_gpu_row_bytes(turn.batch.vocab);
    if (!room || !launch->workspace || (uintptr_t)launch->workspace % WORKSPACE_ALIGNMENT)
        return TKD_ERR_WORKSPACE;
    if (!is_aligned(&turn))
        return TKD_ERR_ALIGNMENT;
    room = tkd_min_size(room, MOST_ROWS_IN_A_TURN);
    tkd_gpu_tables tables = copy_tables();
    turn.workspace = launch->workspace;
    if (!tkd_gpu_runs_once(launch->stream) || !tkd_system_seed(&turn.fresh_seed))
        turn.fresh_seed = TKD_NO_SEED;
    for (; turn.first_row < rows; turn.first_row += room) {
        uint32_t count = (uint32_t)tkd_min_size(rows - turn.first_row, room);
        const char *error = tkd_gpu_enqueue(launch, &tables, &turn, count);
        if (error) {
            last_error = error;
            return TKD_ERR_CUDA;
        }
    }
    return TKD_OK;
}

static tkd_status start(const tkd_cuda_launch *given, const tkd_batch *batch,
                        const tkd_outputs *outputs, bool scores, const int32_t *scored) {
    tkd_cuda_launch launch;
    tkd_call call;
    tkd_status status = read_launch(&launch, given);
    if (status == TKD_OK)
        status = tkd_read_call(&call, NULL, batch);
    if (status == TKD_OK)
        status = tkd_expect_params(&call, call.rows);
    if (status != TKD_OK)
        return status;
    tkd_gpu_turn turn = {.batch = call.batch, .scored = scored};
    status = (scores ? tkd_read_score_outputs : tkd_read_outputs)(&turn.outputs, outputs, call.rows,
                                                                  call.batch.vocab);
    if (status != TKD_OK || !call.rows)
        return status;
    return scores && !scored ? TKD_ERR_NULL : take_turns(&launch, turn, call.rows);
}

tkd_status tkd_cuda_sample(const tkd_cuda_launch *launch, const tkd_batch *batch,
                           const tkd_outputs *outputs) {
    return start(launch, batch, outputs, false, NULL);
}

tkd_status tkd_cuda_score(const tkd_cuda_launch *launch, const tkd_batch *batch,
                          const int32_t *tokens, const tkd_outputs *outputs) {
    return start(launch, batch, outputs, true, tokens);
}
