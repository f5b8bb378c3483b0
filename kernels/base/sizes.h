/* The units in which the passes work. */
#ifndef TKD_SIZES_H
#define TKD_SIZES_H

#define TKD_MAX_LANES 16
#define TKD_BLOCK 64    /* tokens that share a maximum and a bitmap word */
#define TKD_SEGMENT 512 /* tokens of a row that share a running estimate */
#define TKD_CHUNK 128   /* tokens of a list that share a running sum */
#define TKD_GUESS 64    /* the most keys that `guess` takes */

_Static_assert(TKD_BLOCK == 64, "a block's bits fill one uint64_t");
_Static_assert(TKD_BLOCK % TKD_MAX_LANES == 0 && TKD_CHUNK % TKD_MAX_LANES == 0 &&
                   TKD_SEGMENT % TKD_BLOCK == 0 && TKD_SEGMENT % TKD_CHUNK == 0,
               "each unit is a whole number of the smaller ones");

#endif
