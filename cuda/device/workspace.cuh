/* A row's share of the workspace, through which each kernel hands on to the next. */
#ifndef TKD_GPU_WORKSPACE_CUH
#define TKD_GPU_WORKSPACE_CUH

#include "device/passes.cuh"
#include "device/plan.cuh"

/* The lists have an entry for each part of the row. */
struct alignas(16) Record {
    tkd_params params;
    tkd_status status; /* of the parameters; the rest is written only if they are good */
    bool is_skipped;
    Plan plan;
    const void *logits;
    float mask_limit;
    Extent edited[TKD_CUDA_MAX_BLOCKS_PER_ROW], unedited[TKD_CUDA_MAX_BLOCKS_PER_ROW];
    Sums whole[TKD_CUDA_MAX_BLOCKS_PER_ROW], reported[TKD_CUDA_MAX_BLOCKS_PER_ROW];
};

struct Workspace {
    Record *record;
    float *edited;      /* by id, for a row that has edits */
    uint32_t *counters; /* by id, for those edits */
    uint64_t *group_weight;
    float *edited_max, *unedited_max; /* by group */
};

static __host__ __device__ size_t row_bytes(size_t vocab) {
    size_t for_token = sizeof(float) + sizeof(uint32_t),
           for_group = sizeof(uint64_t) + 2 * sizeof(float);
    return sizeof(Record) + groups_in(vocab) * (GROUP * for_token + for_group);
}

static __device__ Workspace workspace_of(const tkd_gpu_turn &turn) {
    size_t groups = groups_in(turn.batch.vocab);
    Workspace own;
    own.record = (Record *)((char *)turn.workspace + blockIdx.y * row_bytes(turn.batch.vocab));
    own.edited = (float *)(own.record + 1);
    own.counters = (uint32_t *)(own.edited + groups * GROUP);
    own.group_weight = (uint64_t *)(own.counters + groups * GROUP);
    own.edited_max = (float *)(own.group_weight + groups);
    own.unedited_max = own.edited_max + groups;
    return own;
}

/* This block's, where several share a row. */
static __device__ Groups own_part(size_t vocab) {
    uint32_t groups = groups_in(vocab);
    return {groups * blockIdx.x / gridDim.x, groups * (blockIdx.x + 1) / gridDim.x};
}

/* Without edits, the two views are one. */
struct Views {
    View edited, unedited;
};

static __device__ Views views_of(const tkd_batch &batch, const Workspace &workspace,
                                 const void *logits, float mask_limit, bool has_edits) {
    uint32_t vocab = (uint32_t)batch.vocab;
    View unedited = {logits, batch.dtype, vocab, mask_limit, workspace.unedited_max, 0, false};
    View edited = {workspace.edited, TKD_F32, vocab, -FLT_MAX, workspace.edited_max, 0, false};
    return {has_edits ? edited : unedited, unedited};
}

/* Each warp does this for itself, which spares a barrier. */
template <class T, class Combine>
static __device__ T combine_parts(const T *of_parts, uint32_t parts, T value, Combine combine) {
    for (uint32_t part = threadIdx.x % WARP; part < parts; part += WARP)
        value = combine(value, of_parts[part]);
    return combine_lanes(value, WARP, combine);
}

static __device__ Sums sum_parts(const Sums *of_parts, uint32_t parts) {
    return combine_parts(of_parts, parts, Sums{0, 0}, [](Sums a, Sums b) { return a + b; });
}

static __device__ Extent take_maximum(View &view, const Extent *of_parts, uint32_t parts) {
    Extent extent = combine_parts(of_parts, parts, Extent{-INFINITY, 0},
                                  [](Extent a, Extent b) { return widest(a, b); });
    view.has_infinity = extent.max == INFINITY;
    view.max = view.has_infinity ? 0 : extent.max;
    return extent;
}

/* A row whose parameters are good, once all its parts have been scanned. */
struct Scanned {
    tkd_status status;
    View edited, reported;
};

static __device__ Scanned after_scan(const tkd_gpu_turn &turn, const Workspace &workspace,
                                     uint32_t parts) {
    const Record &record = *workspace.record;
    Views views =
        views_of(turn.batch, workspace, record.logits, record.mask_limit, record.plan.edits);
    Extent extent = take_maximum(views.edited, record.edited, parts);
    if (record.plan.reports_unedited)
        take_maximum(views.unedited, record.unedited, parts);
    tkd_status status = extent.max == -INFINITY ? TKD_ERR_NO_TOKEN : TKD_OK;
    if (!tkd_rule(&record.params, TKD_RULE_TOLERATE_NON_FINITE))
        status = extent.has_nan ? TKD_ERR_NAN : extent.max == INFINITY ? TKD_ERR_INFINITY : status;
    return {status, views.edited, record.plan.reports_unedited ? views.unedited : views.edited};
}

#endif
