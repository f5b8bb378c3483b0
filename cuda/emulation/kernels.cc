/* The very source that nvcc compiles, with the headers of this folder in the place of CUDA's. */
#include "kernels.cu" // NOLINT(bugprone-suspicious-include)

__shared__ uint4 block_memory[MOST_LISTED * sizeof(SortKey) / sizeof(uint4)];
