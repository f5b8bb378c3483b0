/* A row goes through two kernels. In scan_parts, several blocks scan it. In finish_rows, several
 * may weigh it, and one cuts, draws and reports. No block waits for another. */
#include "math/own_math.c" // NOLINT(bugprone-suspicious-include): device code is one unit

#include "device/check.cuh"
#include "device/draw.cuh"
#include "device/edit.cuh"
#include "device/filters.cuh"
#include "device/report.cuh"
#include "device/totals.cuh"

#include <algorithm>

static __shared__ Checked checked;

static __device__ bool is_skipped(const tkd_gpu_sub_batch &sub_batch) {
    return sub_batch.scored && tkd_skips_row(sub_batch.scored[row_of_block(sub_batch)]);
}

static __device__ void copy_checked(Checked *to, const Checked *from) {
    for_each_index(0, sizeof *to / sizeof(uint4),
                   [&](uint32_t i) { ((uint4 *)to)[i] = ((const uint4 *)from)[i]; });
}

/* ---- The first kernel: scan_parts ---- */

static __device__ __noinline__ void start_record(const tkd_gpu_sub_batch &sub_batch,
                                                 const tkd_gpu_tables &tables) {
    Record &record = *workspace_of(sub_batch).record;
    const tkd_params &params = checked.params;
    tkd_status status = read_params(sub_batch, tables, &checked.params);
    if (status == TKD_OK && !is_skipped(sub_batch))
        status = check_row(sub_batch, tables, params);
    bool has_edits = status == TKD_OK && needs_copy(sub_batch, params);
    float *copy = has_edits ? copy_of_row(sub_batch, tables) : nullptr;
    if (threadIdx.x == 0) {
        checked.is_skipped = is_skipped(sub_batch);
        checked.status = checked.is_skipped   ? TKD_OK
                         : has_edits && !copy ? TKD_ERR_WORKSPACE
                                              : status;
        checked.logits = tkd_row_logits(&sub_batch.batch, row_of_block(sub_batch));
        checked.copy = copy;
        if (status == TKD_OK && !checked.is_skipped)
            checked.plan = make_plan(sub_batch, tables, params, has_edits);
        record.weighed = {};
        record.parts_done = 0;
    }
    __syncthreads();
    copy_checked(&record.checked, &checked);
}

/* A row's first block checks it. The others each scan a part, unless they see that it will fail. */
static __global__
__launch_bounds__(TKD_CUDA_MAX_THREADS,
                  2) void scan_parts(const __grid_constant__ tkd_gpu_sub_batch sub_batch,
                                     const __grid_constant__ tkd_gpu_tables tables) {
    if (blockIdx.x == 0) {
        start_record(sub_batch, tables);
        return;
    }
    const void *logits = tkd_row_logits(&sub_batch.batch, row_of_block(sub_batch));
    if (!logits || is_skipped(sub_batch))
        return;
    const tkd_params &params = checked.params;
    float *copy = nullptr;
    if (sub_batch.copies && read_params(sub_batch, tables, &checked.params) == TKD_OK &&
        needs_copy(sub_batch, params)) {
        copy = copy_of_row(sub_batch, tables);
        if (!copy || !can_read_edits(params))
            return;
    }
    Workspace workspace = workspace_of(sub_batch);
    uint32_t part = blockIdx.x - 1;
    Extents extents = scan_part(sub_batch, params,
                                views_of(sub_batch.batch, workspace, logits, copy, TKD_LOW_LOGIT),
                                part_of(sub_batch.batch.vocab, part, sub_batch.scanned_parts));
    if (threadIdx.x == 0)
        workspace.record->extents[part] = extents;
}

/* ---- The second kernel: finish_rows ---- */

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

static __device__ tkd_status cut_and_draw(const tkd_gpu_sub_batch &sub_batch, const Views &views,
                                          const Weighed &weighed, float listed_from,
                                          const tkd_outputs &outputs) {
    const tkd_params &params = checked.params;
    const Plan &plan = checked.plan;
    Survivors survivors = all_of(views.edited, 1);
    if (plan.weighs) {
        survivors.whole = weighed.whole;
        survivors.whole_temperature = plan.first_temperature;
    }
    if (plan.starts_with_top_p)
        note_listed(survivors, sort_key_below(listed_from), weighed.listed);
    run_filters(survivors, params, plan.filters);

    const int32_t *tokens =
        sub_batch.scored ? sub_batch.scored + row_of_block(sub_batch) : outputs.tokens;
    if (outputs.tokens && sub_batch.scored && threadIdx.x == 0)
        *outputs.tokens = *tokens;
    if (outputs.tokens && !sub_batch.scored &&
        !draw_tokens(survivors, params, workspace_of(sub_batch), outputs))
        return TKD_ERR_CHANGED;
    if (outputs.probs || outputs.kept_counts || outputs.kept_width)
        write_kept(survivors, outputs);
    if (plan.reports_apart) {
        survivors = all_of(reported_view(views, plan), plan.reported_temperature);
        survivors.whole = weighed.reported;
        survivors.whole_temperature = plan.reported_temperature;
    }
    if (tkd_wants_logprobs(&params, &sub_batch.outputs))
        write_logprobs(survivors, params, tokens, outputs);
    return TKD_OK;
}

static __device__ void move_on(tkd_cuda_sampler &sampler, int32_t token, size_t vocab) {
    const tkd_params &params = checked.params;
    ((int32_t *)params.output.ids)[params.output.count] = token;
    sampler.output_count = params.output.count + 1;
    sampler.step = params.step + 1;
    if (!tkd_rule(&params, TKD_RULE_HISTORY_HOLDS_ANY_ID))
        sampler.checked_vocab = (uint32_t)vocab;
}

static __device__ void end_row(const tkd_gpu_sub_batch &sub_batch, const tkd_outputs &outputs,
                               tkd_status status) {
    size_t row = row_of_block(sub_batch), vocab = sub_batch.batch.vocab;
    if (status != TKD_OK || checked.is_skipped) {
        fill(outputs.tokens, 0, outputs.draws, -1);
        fill(outputs.probs, 0, vocab, 0.0f);
    }
    if (checked.is_skipped)
        fill(outputs.logprobs, 0, 1, 0.0f);
    fill(sub_batch.outputs.status, row, 1, status);
    if (sub_batch.wide_tokens)
        for_each_index(0, outputs.draws, [&](uint32_t i) {
            sub_batch.wide_tokens[row * outputs.draws + i] = outputs.tokens[i];
        });
    tkd_cuda_sampler *sampler = sampler_of(sub_batch, row);
    if (threadIdx.x > 0)
        return;
    if (status == TKD_OK && sampler && !sub_batch.step.only_draws)
        move_on(*sampler, *outputs.tokens, vocab);
    if (status != TKD_OK && sub_batch.step.has_failed) {
        *sub_batch.step.has_failed = 1;
        if (sampler)
            sampler->failure = status;
    }
}

static __global__
__launch_bounds__(TKD_CUDA_MAX_THREADS,
                  1) void finish_rows(const __grid_constant__ tkd_gpu_sub_batch sub_batch) {
    Workspace workspace = workspace_of(sub_batch);
    size_t vocab = sub_batch.batch.vocab;
    if (threadIdx.x == 0)
        best = {0, sub_batch.most_listed};
    copy_checked(&checked, &workspace.record->checked);
    Extents extents = extents_of_row(*workspace.record, sub_batch.scanned_parts);
    const tkd_params &params = checked.params;
    const Plan &plan = checked.plan;
    bool is_served = checked.status == TKD_OK && !checked.is_skipped;

    /* scan_parts assumes that no row is shifted (request/finite_masks.h). If this row is, one block
     * scans it again. */
    bool may_be_shifted = extents.unedited.max < TKD_UNSHIFTED_LOGIT && tkd_may_be_shifted(&params);
    bool is_multi_block = is_served && !may_be_shifted && gridDim.x > 1 &&
                          (plan.weighs || plan.reports_apart) &&
                          (sub_batch.has_lists || !plan.starts_with_top_p);
    if (blockIdx.x > 0 && !is_multi_block)
        return;
    Groups part = is_multi_block ? part_of(vocab, blockIdx.x, gridDim.x) : part_of(vocab, 0, 1);
    Views views = views_of(sub_batch.batch, workspace, checked.logits, checked.copy, TKD_LOW_LOGIT);
    if (is_served && may_be_shifted && is_shifted(views.unedited)) {
        views =
            views_of(sub_batch.batch, workspace, checked.logits, checked.copy, TKD_SHIFTED_LIMIT);
        extents = scan_part(sub_batch, params, views, part);
    }
    take_maximum(views.edited, extents.edited);
    take_maximum(views.unedited, extents.unedited);
    tkd_status status = is_served ? status_after_scan(params, extents.edited) : checked.status;
    is_served &= status == TKD_OK;
    if (blockIdx.x > 0 && !is_served)
        return;

    Weighed weighed = {};
    float listed_from = INFINITY;
    if (is_served && plan.starts_with_top_p)
        listed_from = likely_floor(views.edited, plan.first_temperature, params.top_p);
    if (is_served && (plan.weighs || plan.reports_apart))
        weighed = weigh_part(sub_batch, plan, views, part, listed_from);
    if (is_served && is_multi_block && !hand_on(sub_batch, weighed))
        return;
    tkd_outputs outputs = row_outputs(sub_batch.outputs, row_of_block(sub_batch), vocab, params);
    if (is_served)
        status = cut_and_draw(sub_batch, views, weighed, listed_from, outputs);
    end_row(sub_batch, outputs, status);
}

/* ---- On the host ---- */

constexpr uint32_t ENOUGH_BLOCKS = 2048; /* to fill a large GPU twice over */
constexpr uint32_t PROCESSORS = 128;     /* of a large GPU, roughly */
static_assert(PROCESSORS >= MOST_MULTI_BLOCK_ROWS, "each row of such a sub-batch gets a block");
constexpr uint32_t MOST_STATIC_SHARED = 22 << 10; /* bytes, beside block_memory */

size_t tkd_gpu_workspace_bytes(size_t rows, size_t copies, bool with_lists, size_t vocab) {
    return workspace_bytes(rows, copies, with_lists, vocab);
}

bool tkd_gpu_runs_once(void *stream) {
    cudaStreamCaptureStatus status;
    return cudaStreamIsCapturing((cudaStream_t)stream, &status) == cudaSuccess &&
           status == cudaStreamCaptureStatusNone;
}

static const char *reason_for(cudaError_t error) {
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

/* Asks for as long a list as the device's shared memory can hold. */
static cudaError_t reserve_list(uint32_t *most_listed) {
    int device = 0, bytes = 0;
    cudaError_t error = cudaGetDevice(&device);
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    if (error != cudaSuccess)
        return error;
    uint32_t room = ((uint32_t)bytes - MOST_STATIC_SHARED) / (uint32_t)sizeof(SortKey);
    *most_listed = std::min(room, MOST_LISTED);
    return cudaFuncSetAttribute(finish_rows, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                (int)(*most_listed * sizeof(SortKey)));
}

const char *tkd_gpu_load() {
    cudaFuncAttributes attributes;
    cudaError_t error = cudaFuncGetAttributes(&attributes, scan_parts);
    return reason_for(error == cudaSuccess ? cudaFuncGetAttributes(&attributes, finish_rows)
                                           : error);
}

static uint32_t threads_for(const tkd_cuda_launch *launch, bool wants_most) {
    return launch->threads ? launch->threads : TKD_CUDA_MAX_THREADS / (wants_most ? 1 : 2);
}

/* Returns as many parts as are wanted, so long as each thread has tokens to read. */
static uint32_t parts_for(size_t vocab, uint32_t threads, uint32_t wanted) {
    uint32_t one_round = threads / TEAM; /* groups */
    return std::min({(groups_in(vocab) + one_round - 1) / one_round, wanted,
                     (uint32_t)TKD_CUDA_MAX_BLOCKS_PER_ROW});
}

template <class... Arguments>
static cudaError_t start(void (*kernel)(Arguments...), dim3 grid, uint32_t threads,
                         size_t shared_bytes, void *stream, const Arguments &...arguments) {
    void *addresses[] = {(void *)&arguments...};
    return cudaLaunchKernel(kernel, grid, dim3(threads), addresses, shared_bytes,
                            (cudaStream_t)stream);
}

const char *tkd_gpu_enqueue(const tkd_cuda_launch *launch, const tkd_gpu_tables *tables,
                            tkd_gpu_sub_batch sub_batch) {
    size_t vocab = sub_batch.batch.vocab;
    /* Larger blocks have larger tiles, and so walk a history less often. */
    uint32_t scanning = threads_for(launch, sub_batch.copies > 0);
    /* The largest block takes all of a processor's registers, so further rows would queue. */
    uint32_t finishing = threads_for(launch, sub_batch.rows <= PROCESSORS);
    uint32_t weighed_parts = sub_batch.scanned_parts = launch->blocks_per_row;
    if (!launch->blocks_per_row) {
        sub_batch.scanned_parts =
            parts_for(vocab, scanning, (ENOUGH_BLOCKS + sub_batch.rows - 1) / sub_batch.rows);
        weighed_parts = parts_for(vocab, finishing, PROCESSORS / sub_batch.rows);
    }
    if (sub_batch.rows > MOST_MULTI_BLOCK_ROWS)
        weighed_parts = 1;
    cudaError_t error = reserve_list(&sub_batch.most_listed);
    if (error == cudaSuccess)
        error =
            start(scan_parts, dim3(sub_batch.scanned_parts + 1, sub_batch.rows), scanning,
                  sub_batch.copies ? tile_bytes(scanning) : 0, launch->stream, sub_batch, *tables);
    if (error == cudaSuccess)
        error = start(finish_rows, dim3(weighed_parts, sub_batch.rows), finishing,
                      sub_batch.most_listed * sizeof(SortKey), launch->stream, sub_batch);
    return reason_for(error);
}
