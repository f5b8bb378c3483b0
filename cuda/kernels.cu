/* A row goes through three kernels. Several blocks share it in the first two, and one finishes it.
 * No block waits for another: the stream puts the kernels in order. */
#include "own_math.c" // NOLINT(bugprone-suspicious-include): device code is one unit

#include "device/check.cuh"
#include "device/draw.cuh"
#include "device/edit.cuh"
#include "device/filters.cuh"
#include "device/report.cuh"

#include <algorithm>

#define KERNEL static __global__ __launch_bounds__(TKD_CUDA_MAX_THREADS) void

static __shared__ tkd_params row_params;

static __device__ void scan_part(const Workspace &workspace, const tkd_params &params,
                                 const Plan &plan, const Views &views, Groups part) {
    if (plan.edits)
        edit(params, views.unedited, part, workspace);
    Extent edited = scan(views.edited, part);
    Extent unedited = plan.reports_unedited ? scan(views.unedited, part) : edited;
    if (threadIdx.x == 0) {
        workspace.record->edited[blockIdx.x] = edited;
        workspace.record->unedited[blockIdx.x] = unedited;
    }
}

/* Each block checks the row for itself, and then edits and scans its own part. */
KERNEL scan_parts(const __grid_constant__ tkd_gpu_turn turn,
                  const __grid_constant__ tkd_gpu_tables tables) {
    size_t row = turn.first_row + blockIdx.y;
    Workspace workspace = workspace_of(turn);
    Record &record = *workspace.record;
    bool is_skipped = turn.scored && turn.scored[row] == TKD_SKIP_ROW;
    bool keeps_record = blockIdx.x == 0 && threadIdx.x == 0;
    if (is_skipped) {
        if (keeps_record) {
            record.params = tables.defaults;
            record.status = TKD_OK;
            record.is_skipped = true;
        }
        return;
    }
    tkd_status status = read_params(turn, tables, row, &row_params);
    if (status == TKD_OK)
        status = check_row(turn, tables, row, row_params);
    if (keeps_record) {
        record.params = row_params;
        record.status = status;
        record.is_skipped = false;
    }
    if (status != TKD_OK)
        return;

    Plan plan = make_plan(turn, tables, row_params);
    const void *logits = tkd_row_logits(&turn.batch, row);
    Views views = views_of(turn.batch, workspace, logits, TKD_LOW_LOGIT, plan.edits);
    scan_part(workspace, row_params, plan, views, own_part(turn.batch.vocab));
    if (keeps_record) {
        record.plan = plan;
        record.logits = logits;
        record.mask_limit = TKD_LOW_LOGIT;
    }
}

/* Weights need the row's maximum. Most rows with top-k, min-p or the Gumbel draw need none here. */
static __device__ void weigh_part(const tkd_gpu_turn &turn, const Workspace &workspace) {
    Record &record = *workspace.record;
    const Plan plan = record.plan;
    if (!plan.weighs && !plan.reports_apart)
        return;
    Scanned row = after_scan(turn, workspace, gridDim.x);
    if (row.status != TKD_OK)
        return;
    Groups part = own_part(turn.batch.vocab);
    bool with_surprisal = turn.outputs.entropy != nullptr;
    Sums whole = {0, 0};
    if (plan.weighs)
        whole = weigh(row.edited, part, plan.first_temperature, below_every_token(), with_surprisal,
                      workspace.group_weight);
    Sums reported = whole;
    bool are_alike = plan.weighs && !plan.reports_unedited &&
                     plan.first_temperature == plan.reported_temperature;
    if (plan.reports_apart && !are_alike)
        reported = weigh(row.reported, part, plan.reported_temperature, below_every_token(),
                         with_surprisal, nullptr);
    if (threadIdx.x == 0) {
        record.whole[blockIdx.x] = whole;
        record.reported[blockIdx.x] = reported;
    }
}

KERNEL weigh_parts(const __grid_constant__ tkd_gpu_turn turn) {
    Workspace workspace = workspace_of(turn);
    if (workspace.record->status == TKD_OK && !workspace.record->is_skipped)
        weigh_part(turn, workspace);
}

/* The first two kernels take no row to be shifted. For one that is, this block does their work
 * again, with the whole row as its part. Returns the number of parts. */
static __device__ uint32_t redo_if_shifted(const tkd_gpu_turn &turn, const Workspace &workspace,
                                           uint32_t parts) {
    Record &record = *workspace.record;
    Views views =
        views_of(turn.batch, workspace, record.logits, TKD_SHIFTED_LIMIT, record.plan.edits);
    View scanned = views.edited;
    bool is_usual =
        !record.plan.edits && take_maximum(scanned, record.edited, parts).max >= TKD_USUAL_LOGIT;
    if (is_usual || !tkd_may_be_shifted(&record.params) || !is_shifted(views.unedited))
        return parts;
    if (threadIdx.x == 0)
        record.mask_limit = TKD_SHIFTED_LIMIT;
    scan_part(workspace, record.params, record.plan, views, own_part(turn.batch.vocab));
    __syncthreads();
    weigh_part(turn, workspace);
    __syncthreads();
    return 1;
}

static __device__ bool draw_tokens(const Survivors &survivors, const tkd_params &params,
                                   const Workspace &workspace, const tkd_outputs &outputs) {
    bool by_cdf = params.draw == TKD_DRAW_CDF;
    uint64_t total = by_cdf ? prepare_cdf(survivors, workspace.group_weight) : 0;
    bool found_all = true;
    for (uint32_t i = 0; i < outputs.draws; i++) {
        int32_t token = by_cdf ? draw_by_cdf(survivors, workspace.group_weight,
                                             tkd_draw_point(tkd_uniform(&params, i), total))
                               : draw_by_gumbel(survivors, tkd_noise_of(&params, i));
        found_all &= token >= 0;
        if (threadIdx.x == 0)
            outputs.tokens[i] = token;
    }
    __syncthreads();
    return found_all;
}

static __device__ tkd_status finish_row(const tkd_gpu_turn &turn, const Workspace &workspace,
                                        uint32_t parts, const tkd_outputs &outputs) {
    const Record &record = *workspace.record;
    const tkd_params &params = record.params;
    const Plan plan = record.plan;
    Scanned row = after_scan(turn, workspace, parts);
    if (row.status != TKD_OK)
        return row.status;
    Survivors survivors = all_of(row.edited, 1);
    if (plan.weighs) {
        survivors.whole = sum_parts(record.whole, parts);
        survivors.whole_temperature = plan.first_temperature;
    }
    run_filters(survivors, params, plan.filters);

    const int32_t *tokens =
        turn.scored ? turn.scored + turn.first_row + blockIdx.y : outputs.tokens;
    if (outputs.tokens && turn.scored && threadIdx.x == 0)
        *outputs.tokens = *tokens;
    if (outputs.tokens && !turn.scored && !draw_tokens(survivors, params, workspace, outputs))
        return TKD_ERR_CHANGED;
    if (outputs.probs || outputs.kept_counts || outputs.kept_width)
        write_kept(survivors, outputs);
    if (plan.reports_apart) {
        survivors = all_of(row.reported, plan.reported_temperature);
        survivors.whole = sum_parts(record.reported, parts);
        survivors.whole_temperature = plan.reported_temperature;
    }
    if (tkd_wants_logprobs(&params, &turn.outputs))
        write_logprobs(survivors, params, tokens, outputs);
    return TKD_OK;
}

KERNEL finish_rows(const __grid_constant__ tkd_gpu_turn turn, uint32_t parts) {
    size_t row = turn.first_row + blockIdx.y, vocab = turn.batch.vocab;
    Workspace workspace = workspace_of(turn);
    const Record &record = *workspace.record;
    tkd_outputs outputs = row_outputs(turn.outputs, row, vocab, record.params);
    tkd_status status = record.status;
    if (status == TKD_OK && !record.is_skipped)
        status = finish_row(turn, workspace, redo_if_shifted(turn, workspace, parts), outputs);
    if (status != TKD_OK || record.is_skipped) {
        fill(outputs.tokens, 0, outputs.draws, -1);
        fill(outputs.probs, 0, vocab, 0.0f);
    }
    if (record.is_skipped)
        fill(outputs.logprobs, 0, 1, 0.0f);
    fill(turn.outputs.status, row, 1, status);
}

/* ---- On the host ---- */

constexpr uint32_t THREADS_FOR_PARTS = 256;
constexpr uint32_t ENOUGH_BLOCKS = 2048; /* to fill a large GPU twice over */
constexpr uint32_t PROCESSORS = 128;     /* of a large GPU, roughly */

size_t tkd_gpu_row_bytes(size_t vocab) { return row_bytes(vocab); }

bool tkd_gpu_runs_once(void *stream) {
    cudaStreamCaptureStatus status;
    return cudaStreamIsCapturing((cudaStream_t)stream, &status) == cudaSuccess &&
           status == cudaStreamCaptureStatusNone;
}

static uint32_t parts_for(size_t vocab, uint32_t rows) {
    size_t one_round = THREADS_FOR_PARTS / TEAM; /* groups */
    size_t most = std::min<size_t>((groups_in(vocab) + one_round - 1) / one_round,
                                   TKD_CUDA_MAX_BLOCKS_PER_ROW);
    return (uint32_t)std::min<size_t>((ENOUGH_BLOCKS + rows - 1) / rows, most);
}

/* The largest block takes all of a processor's registers, so further rows would have to queue. */
static uint32_t threads_to_finish(uint32_t rows) {
    return rows <= PROCESSORS ? TKD_CUDA_MAX_THREADS : TKD_CUDA_MAX_THREADS / 2;
}

template <class... Arguments>
static cudaError_t start(void (*kernel)(Arguments...), dim3 grid, uint32_t threads, void *stream,
                         Arguments... arguments) {
    void *addresses[] = {&arguments...};
    return cudaLaunchKernel(kernel, grid, dim3(threads), addresses, 0, (cudaStream_t)stream);
}

const char *tkd_gpu_enqueue(const tkd_cuda_launch *launch, const tkd_gpu_tables *tables,
                            const tkd_gpu_turn *turn, uint32_t rows) {
    uint32_t parts =
        launch->blocks_per_row ? launch->blocks_per_row : parts_for(turn->batch.vocab, rows);
    uint32_t for_parts = launch->threads ? launch->threads : THREADS_FOR_PARTS;
    uint32_t for_rows = launch->threads ? launch->threads : threads_to_finish(rows);
    cudaError_t error =
        start(scan_parts, dim3(parts, rows), for_parts, launch->stream, *turn, *tables);
    if (error == cudaSuccess)
        error = start(weigh_parts, dim3(parts, rows), for_parts, launch->stream, *turn);
    if (error == cudaSuccess)
        error = start(finish_rows, dim3(1, rows), for_rows, launch->stream, *turn, parts);
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
