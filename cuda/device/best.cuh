/* The best tokens of a row, in shared memory and in any order. */
#ifndef TKD_GPU_BEST_CUH
#define TKD_GPU_BEST_CUH

#include "device/view.cuh"

constexpr uint32_t MOST_LISTED = 8192; /* where the GPU has the shared memory */

/* The list's length and capacity. Tokens past the room are counted, but not stored. */
static __shared__ struct { uint32_t count, room; } best;

static __device__ SortKey *best_sort_keys() { return (SortKey *)block_memory; }

/* Adds to `best` those of this lane's tokens that reach the floor. */
static __device__ void list_lane(const float (&of_lane)[PER_LANE], uint32_t group, float floor) {
    uint32_t found = 0;
    TKD_UNROLL(16)
    for (uint32_t at = 0; at < PER_LANE; at++)
        found |= (uint32_t)(of_lane[at] >= floor) << at;
    if (!found)
        return;
    uint32_t next = atomicAdd(&best.count, (uint32_t)__popc(found));
    for (; found && next < best.room; found &= found - 1) {
        uint32_t at = (uint32_t)__ffs((int)found) - 1;
        best_sort_keys()[next++] = sort_key_of(pick(of_lane, at), id_in_lane(group, at));
    }
}

#endif
