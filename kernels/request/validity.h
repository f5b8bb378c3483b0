/* The checks of a row that a CPU and a GPU share. */
#ifndef TKD_VALIDITY_H
#define TKD_VALIDITY_H

#include "request.h"

TKD_HOST_DEVICE bool tkd_valid_rules(uint32_t rules) {
    uint32_t known = 2u * TKD_RULE_LOGPROBS_RAW - 1;
    uint32_t kinds = TKD_RULE_LOGPROBS_PROCESSED | TKD_RULE_LOGPROBS_UNTRUNCATED;
    return !(rules & ~known) && (rules & kinds) != kinds;
}

TKD_HOST_DEVICE bool tkd_sets_reserved(const tkd_params *params) {
    return params->reserved || params->reserved_too;
}

TKD_HOST_DEVICE double tkd_option_value(const tkd_params *params, size_t offset, uint32_t type) {
    const void *field = (const char *)params + offset;
    if (type == TKD_OPTION_FLOAT)
        return *(const float *)field;
    return type == TKD_OPTION_DOUBLE ? *(const double *)field : *(const int32_t *)field;
}

TKD_HOST_DEVICE bool tkd_valid_repetition(const tkd_params *params) {
    return params->repetition_penalty >= 1 || tkd_rule(params, TKD_RULE_REPETITION_BELOW_ONE);
}

TKD_HOST_DEVICE bool tkd_valid_draw(const tkd_params *params) {
    return params->draw == TKD_DRAW_CDF || (params->draw == TKD_DRAW_GUMBEL && !params->uniforms);
}

/* Reads nothing, so a list that is past its limit is never walked. */
TKD_HOST_DEVICE bool tkd_valid_list(const void *entries, size_t count) {
    return count <= TKD_MAX_LIST && (entries || !count);
}

TKD_HOST_DEVICE bool tkd_valid_bitmask(const uint32_t *bitmask, size_t words) {
    return tkd_valid_list(bitmask, words) && (words || !bitmask);
}

TKD_HOST_DEVICE bool tkd_valid_uniform(double uniform) { return uniform >= 0 && uniform < 1; }

TKD_HOST_DEVICE bool tkd_valid_bias(tkd_bias bias, size_t vocab) {
    return tkd_is_token(bias.id, vocab) && bias.value <= FLT_MAX;
}

/* Of two faults in one row's parameters, the lower status is reported, so the result does not
 * depend on the order of the checks. Either may be TKD_OK. */
TKD_HOST_DEVICE tkd_status tkd_first_fault(tkd_status a, tkd_status b) {
    return a == TKD_OK || (b != TKD_OK && b < a) ? b : a;
}

/* Whether the outputs have room for what the row asks. */
TKD_HOST_DEVICE tkd_status tkd_check_row_outputs(const tkd_outputs *all, size_t row,
                                                 const tkd_params *params) {
    if (all->query_width && params->query.count > all->query_width)
        return TKD_ERR_QUERY;
    if (all->draws > 1 && tkd_has_watermark(params))
        return TKD_ERR_WATERMARK; /* every draw would give the same token */
    return all->top_wanted && all->top_wanted[row] > all->top_n ? TKD_ERR_TOP_WANTED : TKD_OK;
}

/* The row of logits that a row of the call reads, which may lie outside them. */
TKD_HOST_DEVICE size_t tkd_source_row(const tkd_batch *batch, size_t row) {
    return batch->row_indices ? (uint32_t)batch->row_indices[row] : row;
}

/* NULL if the source row lies outside the logits, or its pointer is NULL or misaligned. */
TKD_HOST_DEVICE const void *tkd_row_logits(const tkd_batch *batch, size_t row) {
    size_t source = tkd_source_row(batch, row), element = tkd_dtype_size(batch->dtype);
    if (source >= batch->rows)
        return NULL;
    if (!batch->row_pointers)
        return (const char *)batch->logits + source * batch->stride * element;
    return (uintptr_t)batch->row_pointers[source] % element ? NULL : batch->row_pointers[source];
}

TKD_HOST_DEVICE tkd_status tkd_why_no_logits(const tkd_batch *batch, size_t row) {
    return tkd_source_row(batch, row) < batch->rows ? TKD_ERR_ROW_POINTER : TKD_ERR_ROW_INDEX;
}

#endif
