/* A row on its way through the pipeline. Start reading at pipeline.c.
 *
 * The row begins as a view of the caller's logits, with a maximum per block. The first step that
 * cuts it gathers the tokens that can matter into a list, and later steps shorten that list. */
#ifndef TKD_ROW_H
#define TKD_ROW_H

#include "passes/passes.h"
#include "request.h"

/* The three large arrays each serve a second purpose before the list exists. */
typedef struct {
    size_t capacity; /* of the large arrays */
    float *logit;    /* earlier: the ids that have an edit; then the maxima of groups of blocks */
    int32_t *id;     /* earlier: their logits, while a step counts */
    float *weight;   /* earlier: the edited logits, by id; later: the sort's spare room */
    size_t band_capacity;
    float *band_key, *band_weight; /* the part of an order in which selection is still looking */
    uint64_t *visible, *edited;    /* a word per block */
    uint64_t *running;             /* running sums; earlier: a word per block, for DRY */
    float *block_max;
    int32_t *blocks;
    int32_t *matches; /* TKD_MAX_MATCH entries */
    struct tkd_suffixes *suffixes;
    uint16_t *run_ends; /* TKD_MAX_MATCH entries */
} tkd_scratch;

typedef struct {
    const tkd_request *request;
    const tkd_params *params;
    const tkd_passes *passes;
    tkd_scratch scratch;
    tkd_view view;
    size_t edit_count;
    tkd_list list;
    tkd_scale scale; /* max is the best logit still in the running */
    bool listed;     /* the list holds the survivors; otherwise every finite token survives */
    bool weighed;    /* list.weight agrees with `scale` */
    uint64_t total;  /* the list's weight, with scratch.running filled; 0 if not yet summed */
    bool untouched;  /* the view is the raw row, already scanned; its maximum is raw_max */
    float raw_max;
    bool changed; /* the caller's logits no longer agree with the scan, so the row will fail */
} tkd_row;

static inline size_t tkd_segments(const tkd_row *row) {
    return (row->request->vocab + TKD_SEGMENT - 1) / TKD_SEGMENT;
}

static inline tkd_status tkd_row_status(const tkd_row *row) {
    return row->changed ? TKD_ERR_CHANGED : TKD_OK;
}

/* Sample i of `count` places. Golden-ratio steps spread evenly, and fall in step with no period. */
static inline size_t tkd_spread(uint32_t i, size_t count) {
    return (size_t)((uint64_t)((i + 1) * 0x9E3779B9u) * count >> 32);
}

/* scratch.c */
size_t tkd_scratch_bytes(size_t vocab);
void tkd_row_init(tkd_row *row, const tkd_request *request);

/* open.c: from the caller's logits to a scanned view */
void tkd_view_stored(tkd_row *row);
void tkd_view_raw(tkd_row *row);
void tkd_view_edited(tkd_row *row);
tkd_status tkd_scan(tkd_row *row, bool tolerant);
tkd_status tkd_open(tkd_row *row);
float tkd_logit_of(const tkd_row *row, int32_t id);
void tkd_copy_view(const tkd_row *row, float *logits);

/* edits.c */
void tkd_apply_edits(tkd_row *row);
bool tkd_has_edits(const tkd_params *params);

/* list.c: making and shortening the list */
float tkd_floor_of_best(tkd_row *row, size_t count);
float tkd_floor_of_weight(const tkd_row *row, double weight);
void tkd_list_from(tkd_row *row, float floor);
void tkd_list_all(tkd_row *row);
uint64_t tkd_weigh(tkd_row *row);
uint64_t tkd_view_weight(tkd_row *row);
uint64_t tkd_total_weight(tkd_row *row);
double tkd_row_entropy(tkd_row *row);
size_t tkd_position_of(const tkd_list *list, int32_t id);
tkd_order tkd_by_rank(const tkd_row *row, bool weighted);
size_t tkd_count_reaching(tkd_row *row, double weight);
void tkd_keep(tkd_row *row, const tkd_order *order, tkd_cut cut, bool outside);
void tkd_keep_best(tkd_row *row, size_t count, bool with_ties);
void tkd_keep_reaching(tkd_row *row, double weight, size_t at_least, bool with_ties);
void tkd_find_max(tkd_row *row);

/* select.c */
typedef struct {
    tkd_cut cut;
    tkd_amount amount; /* inside the cut, unless the ties are uneven */
    size_t count_with_ties;
} tkd_prefix;
tkd_prefix tkd_select(const tkd_row *row, tkd_order order, uint64_t target);

/* sort.c */
void tkd_sort(const tkd_row *row, float *keys, int32_t *ids, size_t count);

/* filters.c */
void tkd_temperature(tkd_row *row);
void tkd_top_k(tkd_row *row);
void tkd_top_p(tkd_row *row);
void tkd_min_p(tkd_row *row);

/* nucleus.c: top-p on a view. False leaves the row as it was, for the whole of it to be listed. */
bool tkd_find_nucleus(tkd_row *row, tkd_prefix *nucleus);

/* draw.c */
size_t tkd_draw_from(const tkd_row *row, const float *weights, uint64_t total, double uniform);
void tkd_draw(tkd_row *row, const tkd_outputs *outputs);

/* report.c */
tkd_status tkd_report(tkd_row *row, const tkd_outputs *outputs);
void tkd_sort_best(tkd_row *row, size_t count);

/* pipeline.c */
tkd_status tkd_filter(tkd_row *row);

#endif
