/* A row of logits as the filters see it, in groups of tokens that share a maximum. */
#ifndef TKD_GPU_VIEW_CUH
#define TKD_GPU_VIEW_CUH

#include "device/block.cuh"
#include "math/gumbel.h"

constexpr uint32_t GROUP = TKD_NOISE_BLOCK;
/* A team is the adjacent lanes that read one group. Each lane has PER_LANE of its tokens, in runs
 * of consecutive tokens that take one load. */
constexpr uint32_t TEAM = 4, RUN = 4, PER_LANE = GROUP / TEAM;

static __host__ __device__ uint32_t groups_in(size_t vocab) {
    return (uint32_t)(vocab + GROUP - 1) / GROUP;
}

/* ---- Sort keys ---- */

/* A token's logit and id, which give its rank: the larger, the better. No two tokens tie. */
using SortKey = uint64_t;

static __device__ SortKey sort_key_of(float logit, uint32_t id) {
    uint32_t bits = tkd_bits_of_float(logit + 0.0f); /* -0 ties with 0 */
    return (SortKey)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~id;
}

static __device__ uint32_t id_at(SortKey sort_key) { return ~(uint32_t)sort_key; }

static __device__ float logit_at(SortKey sort_key) {
    uint32_t bits = (uint32_t)(sort_key >> 32);
    return tkd_float_of_bits(bits >> 31 ? bits & 0x7fffffffu : ~bits);
}

/* Every token with at least this logit has at least this sort key. */
static __device__ SortKey sort_key_below(float logit) { return sort_key_of(logit, UINT32_MAX); }

static __device__ SortKey below_every_token() { return sort_key_below(-FLT_MAX); }

/* ---- Reading ---- */

struct View {
    const void *logits;
    uint32_t dtype, vocab;
    float least; /* a lower logit is masked, and so is NaN */
    float *group_max;
    /* The last two are known after the scan. With `has_infinity`, the tokens at +inf read as 0, and
     * all the others as -inf. */
    float max;
    bool has_infinity;
};

static __device__ float as_seen(const View &view, float logit) {
    if (view.has_infinity)
        return logit == INFINITY ? 0 : -INFINITY;
    return logit >= view.least ? logit : -INFINITY;
}

static __device__ float stored_logit(const View &view, uint32_t id) {
    if (view.dtype == TKD_F32)
        return fetch((const float *)view.logits + id);
    uint16_t half = fetch((const uint16_t *)view.logits + id);
    return view.dtype == TKD_F16 ? tkd_widen_f16(half) : tkd_widen_bf16(half);
}

static __device__ float logit_of(const View &view, uint32_t id) {
    return as_seen(view, stored_logit(view, id));
}

static __device__ float max_of_group(const View &view, uint32_t group) {
    return as_seen(view, fetch(view.group_max + group));
}

/* The id of this lane's token `at` in a group. */
static __device__ uint32_t id_in_lane(uint32_t group, uint32_t at) {
    return group * GROUP + at / RUN * (TEAM * RUN) + threadIdx.x % TEAM * RUN + at % RUN;
}

template <class Element> struct alignas(RUN * sizeof(Element)) Run { Element elements[RUN]; };

template <class Element, class Widen>
static __device__ void load_runs(const View &view, uint32_t group, float (&of_lane)[PER_LANE],
                                 Widen widen) {
    const Element *row = (const Element *)view.logits;
    if ((group + 1) * GROUP <= view.vocab && (uintptr_t)row % sizeof(Run<Element>) == 0) {
        TKD_UNROLL(4)
        for (uint32_t at = 0; at < PER_LANE; at += RUN) {
            Run<Element> run = fetch((const Run<Element> *)(row + id_in_lane(group, at)));
            for (uint32_t i = 0; i < RUN; i++)
                of_lane[at + i] = widen(run.elements[i]);
        }
        return;
    }
    TKD_UNROLL(16)
    for (uint32_t at = 0; at < PER_LANE; at++) {
        uint32_t id = id_in_lane(group, at);
        of_lane[at] = id < view.vocab ? widen(fetch(row + id)) : -INFINITY;
    }
}

/* Loads this lane's logits of a group, with no mask applied. Those past the row's end are -inf. */
static __device__ __forceinline__ void load_lane(const View &view, uint32_t group,
                                                 float (&of_lane)[PER_LANE]) {
    if (view.dtype == TKD_F32)
        load_runs<float>(view, group, of_lane, [](float logit) { return logit; });
    else if (view.dtype == TKD_F16)
        load_runs<uint16_t>(view, group, of_lane,
                            [](uint16_t half) { return tkd_widen_f16(half); });
    else
        load_runs<uint16_t>(view, group, of_lane,
                            [](uint16_t half) { return tkd_widen_bf16(half); });
}

/* `row` is aligned as a run is, and has whole groups. */
template <class Element>
static __device__ void store_lane(Element *row, uint32_t group,
                                  const Element (&of_lane)[PER_LANE]) {
    TKD_UNROLL(4)
    for (uint32_t at = 0; at < PER_LANE; at += RUN)
        *(Run<Element> *)(row + id_in_lane(group, at)) = {
            {of_lane[at], of_lane[at + 1], of_lane[at + 2], of_lane[at + 3]}};
}

/* Returns of_lane[at], by halving: a variable index would move the array out of the registers. */
static __device__ float pick(const float (&of_lane)[PER_LANE], uint32_t at) {
    float left[PER_LANE];
    memcpy(left, of_lane, sizeof left);
    TKD_UNROLL(4)
    for (uint32_t half = PER_LANE / 2; half; half /= 2) {
        TKD_UNROLL(8)
        for (uint32_t i = 0; i < PER_LANE / 2; i++)
            left[i] = i < half && at & half ? left[i + half] : left[i];
    }
    return left[0];
}

struct Groups {
    uint32_t first, end;
};

/* Calls visit(group, is_real) on one team for each group. The whole block takes part in every
 * round, so a team may get a group past the end, which is not real. */
template <class Visit> static __device__ void for_each_group(Groups groups, Visit visit) {
    for (uint32_t first = groups.first; first < groups.end; first += blockDim.x / TEAM) {
        uint32_t group = first + threadIdx.x / TEAM;
        visit(group, group < groups.end);
    }
}

/* ---- The tokens above a floor, with no read of a group that has none ---- */

constexpr uint32_t MOST_OPEN = 2048;
static_assert(TKD_MAX_VOCAB / GROUP <= UINT16_MAX + 1, "a group's number fits 16 bits");
static __shared__ uint16_t open_groups[MOST_OPEN];
static __shared__ uint32_t open_count;

/* A bit for each of this lane's tokens that reaches the floor. */
static __device__ __noinline__ uint32_t reaching_in_lane(View view, uint32_t group, float floor) {
    float of_lane[PER_LANE];
    load_lane(view, group, of_lane);
    uint32_t found = 0;
    TKD_UNROLL(16)
    for (uint32_t at = 0; at < PER_LANE; at++)
        found |= (uint32_t)(as_seen(view, of_lane[at]) >= floor) << at;
    return found;
}

/* Calls visit(id, logit) for each token that reaches floor_of(its group). No floor may be -inf. */
template <class Floor, class Visit>
static __device__ void each_reaching(const View &view, Floor floor_of, Visit visit) {
    for (uint32_t first = 0, groups = groups_in(view.vocab); first < groups; first += MOST_OPEN) {
        if (threadIdx.x == 0)
            open_count = 0;
        __syncthreads();
        for_each_index(first, least_of(first + MOST_OPEN, groups), [&](uint32_t group) {
            if (max_of_group(view, group) >= floor_of(group))
                open_groups[atomicAdd(&open_count, 1u)] = (uint16_t)group;
        });
        __syncthreads();
        for_each_index(0, open_count * TEAM, [&](uint32_t i) {
            uint32_t group = open_groups[i / TEAM];
            for (uint32_t left = reaching_in_lane(view, group, floor_of(group)); left;
                 left &= left - 1) {
                uint32_t id = id_in_lane(group, (uint32_t)__ffs((int)left) - 1);
                visit(id, logit_of(view, id));
            }
        });
        __syncthreads();
    }
}

/* Calls visit(sort_key) for each token whose sort key is at least `floor`. */
template <class Visit>
static __device__ void each_from(const View &view, SortKey floor, Visit visit) {
    float with_ties = logit_at(floor), without_ties = logit_at(floor + ((SortKey)1 << 32));
    each_reaching(
        view,
        [&](uint32_t group) { return group * GROUP <= id_at(floor) ? with_ties : without_ties; },
        [&](uint32_t id, float logit) {
            if (sort_key_of(logit, id) >= floor)
                visit(sort_key_of(logit, id));
        });
}

#endif
