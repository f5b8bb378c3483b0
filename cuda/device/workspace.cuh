/* A row's part of the workspace, through which its blocks pass results to each other. */
#ifndef TKD_GPU_WORKSPACE_CUH
#define TKD_GPU_WORKSPACE_CUH

#include "device/passes.cuh"
#include "device/plan.cuh"

/* In a larger sub-batch one block weighs each row, so no list goes through the workspace. */
constexpr uint32_t MOST_MULTI_BLOCK_ROWS = 128;

/* What the check of a row has found. `plan` is written only if the row is valid and not skipped. */
struct alignas(16) Checked {
    tkd_params params;
    tkd_status status;
    bool is_skipped;
    Plan plan;
    const void *logits;
    float *copy; /* or NULL, for a row without edits */
};

/* In Extents and Views, `edited` equals `unedited` for a row without edits. */
struct alignas(16) Extents {
    Extent edited, unedited;
};
struct Views {
    View edited, unedited;
};

/* The sums of the edited row and of the reported distribution, and how many tokens were listed. */
struct alignas(16) Weighed {
    Sums whole, reported;
    uint32_t listed;
};

struct Record {
    Checked checked;
    Extents extents[TKD_CUDA_MAX_BLOCKS_PER_ROW]; /* by part */
    Weighed weighed;                              /* over the parts that are done */
    uint32_t parts_done;
};

struct Workspace {
    Record *record;
    uint64_t *group_weight;
    float *edited_max, *unedited_max; /* by group */
};

/* ---- The layout: each row's record and groups, then copies, then lists of the best ---- */

static __host__ __device__ size_t row_bytes(size_t vocab) {
    return sizeof(Record) + groups_in(vocab) * (sizeof(uint64_t) + 2 * sizeof(float));
}

static __host__ __device__ size_t list_bytes(size_t vocab) {
    uint32_t tokens = groups_in(vocab) * GROUP;
    return (tokens < MOST_LISTED ? tokens : MOST_LISTED) * sizeof(SortKey);
}

static __host__ __device__ size_t bytes_before_copy(size_t rows, size_t number, size_t vocab) {
    return rows * row_bytes(vocab) + number * groups_in(vocab) * GROUP * sizeof(float);
}

static size_t workspace_bytes(size_t rows, size_t copies, bool with_lists, size_t vocab) {
    size_t lists = rows < MOST_MULTI_BLOCK_ROWS ? rows : MOST_MULTI_BLOCK_ROWS;
    return bytes_before_copy(rows, copies, vocab) + with_lists * lists * list_bytes(vocab);
}

static __device__ Workspace workspace_of(const tkd_gpu_sub_batch &sub_batch) {
    size_t groups = groups_in(sub_batch.batch.vocab);
    Workspace workspace;
    workspace.record =
        (Record *)((char *)sub_batch.workspace + blockIdx.y * row_bytes(sub_batch.batch.vocab));
    workspace.group_weight = (uint64_t *)(workspace.record + 1);
    workspace.edited_max = (float *)(workspace.group_weight + groups);
    workspace.unedited_max = workspace.edited_max + groups;
    return workspace;
}

static __device__ SortKey *list_of_row(const tkd_gpu_sub_batch &sub_batch) {
    size_t vocab = sub_batch.batch.vocab;
    return (SortKey *)((char *)sub_batch.workspace +
                       bytes_before_copy(sub_batch.rows, sub_batch.copies, vocab) +
                       blockIdx.y * list_bytes(vocab));
}

static __device__ float *copy_numbered(const tkd_gpu_sub_batch &sub_batch, uint32_t number) {
    return (float *)((char *)sub_batch.workspace +
                     bytes_before_copy(sub_batch.rows, number, sub_batch.batch.vocab));
}

/* ---- A row's views, and its parts: the ranges of groups that one block each reads ---- */

static __device__ Groups part_of(size_t vocab, uint32_t part, uint32_t parts) {
    uint32_t groups = groups_in(vocab);
    return {groups * part / parts, groups * (part + 1) / parts};
}

static __device__ Views views_of(const tkd_batch &batch, const Workspace &workspace,
                                 const void *logits, const float *copy, float mask_limit) {
    uint32_t vocab = (uint32_t)batch.vocab;
    View unedited = {logits, batch.dtype, vocab, mask_limit, workspace.unedited_max, 0, false};
    View edited = {copy, TKD_F32, vocab, -FLT_MAX, workspace.edited_max, 0, false};
    return {copy ? edited : unedited, unedited};
}

static __device__ Extents widest(Extents a, Extents b) {
    return {widest(a.edited, b.edited), widest(a.unedited, b.unedited)};
}

constexpr Extents NO_EXTENTS = {{-INFINITY, 0}, {-INFINITY, 0}};

static __device__ Extents widest_in_block(Extents extents) {
    return combine_block(extents, [](Extents a, Extents b) { return widest(a, b); });
}

static __device__ Extents extents_of_row(const Record &record, uint32_t parts) {
    Extents extents = NO_EXTENTS;
    for_each_index(0, parts,
                   [&](uint32_t part) { extents = widest(extents, fetch(record.extents + part)); });
    return widest_in_block(extents);
}

static __device__ void take_maximum(View &view, Extent extent) {
    view.has_infinity = extent.max == INFINITY;
    view.max = view.has_infinity ? 0 : extent.max;
}

static __device__ tkd_status status_after_scan(const tkd_params &params, Extent extent) {
    tkd_status status = extent.max == -INFINITY ? TKD_ERR_NO_TOKEN : TKD_OK;
    if (tkd_rule(&params, TKD_RULE_TOLERATE_NON_FINITE))
        return status;
    return extent.has_nan ? TKD_ERR_NAN : extent.max == INFINITY ? TKD_ERR_INFINITY : status;
}

#endif
