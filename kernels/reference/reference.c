/* The reference: copy the row, sort it, cut it and draw. It is the specification, written to be
 * read. It shares its arithmetic with the pipeline, and nothing that selects. */
#include "edits.h"
#include "filters.h"
#include "math/gumbel.h"
#include "math/random.h"
#include "request/finite_masks.h"
#include "request/grammar_answers.h"
#include "steering.h"

static size_t scratch_bytes(size_t vocab) {
    return vocab * (sizeof(uint64_t) + 2 * sizeof(ref_token) + sizeof(float));
}

static ref_row load(const tkd_request *request) {
    size_t vocab = request->vocab;
    ref_row row = {.request = request, .params = request->params, .numbers = request->scratch};
    row.tokens = (ref_token *)(row.numbers + vocab);
    row.spare = row.tokens + vocab;
    row.logits = (float *)(row.spare + vocab);
    for (size_t id = 0; id < vocab; id++)
        row.logits[id] = tkd_input_logit(request, id);
    return row;
}

static tkd_status edit_and_rank(ref_row *row) {
    tkd_ref_edit(row);
    return tkd_ref_rank(row, tkd_rule(row->params, TKD_RULE_TOLERATE_NON_FINITE));
}

/* Leaves each token's weight in row->numbers, and returns their sum. */
static uint64_t weigh_by_id(ref_row *row) {
    memset(row->numbers, 0, row->request->vocab * sizeof *row->numbers);
    uint64_t total = 0;
    for (size_t i = 0; i < row->count; i++)
        total += row->numbers[row->tokens[i].id] = ref_weight(row, i);
    return total;
}

static tkd_status distribution(ref_row *row, uint64_t *total) {
    tkd_status status = edit_and_rank(row);
    if (status != TKD_OK)
        return status;
    tkd_ref_filter(row);
    *total = weigh_by_id(row);
    return TKD_OK;
}

static float probability(const ref_row *row, uint64_t total, size_t id) {
    return tkd_probability((float)row->numbers[id], total);
}

static int32_t draw(const ref_row *row, uint64_t total, double uniform) {
    uint64_t point = tkd_draw_point(uniform, total);
    int32_t id = 0;
    for (uint64_t reached = row->numbers[0]; reached <= point;)
        reached += row->numbers[++id];
    return id;
}

static int32_t gumbel_winner(const ref_row *row, uint32_t draw_number) {
    tkd_noise noise = tkd_noise_of(row->params, draw_number);
    tkd_key best = TKD_NO_KEY;
    for (size_t i = 0; i < row->count; i++) {
        ref_token token = row->tokens[i];
        tkd_key key = tkd_key_of_token(noise, token.id, token.logit, row->temperature);
        best = tkd_key_beats(key, best) ? key : best;
    }
    return best.id;
}

static int32_t watermark_winner(const ref_row *row) {
    tkd_key best = TKD_NO_KEY;
    for (size_t i = 0; i < row->count; i++) {
        ref_token token = row->tokens[i];
        uint32_t word = tkd_watermark_word(row->request->watermark, (uint32_t)token.id);
        tkd_key key =
            tkd_key_of(token.id, token.logit, row->temperature, tkd_watermark_gumbel(word));
        best = tkd_key_beats(key, best) ? key : best;
    }
    return best.id;
}

static int32_t token_for(const ref_row *row, uint64_t total, uint32_t draw_number) {
    if (row->request->given_token)
        return *row->request->given_token;
    if (row->request->is_watermarked)
        return watermark_winner(row);
    return row->params->draw == TKD_DRAW_GUMBEL
               ? gumbel_winner(row, draw_number)
               : draw(row, total, tkd_uniform(row->params, draw_number));
}

static size_t position_of(const ref_row *row, int32_t id) {
    size_t position = 0;
    while (position < row->count && row->tokens[position].id != id)
        position++;
    return position;
}

static float logprob_at(const ref_row *row, float log_total, size_t position) {
    if (position == row->count)
        return -INFINITY;
    return tkd_logprob(ref_scale(row), log_total, row->tokens[position].logit);
}

static int32_t rank_at(const ref_row *row, size_t position) {
    if (position == row->count)
        return 0;
    size_t rank = position + 1;
    while (tkd_rule(row->params, TKD_RULE_RANK_COUNTS_TIES) && rank < row->count &&
           row->tokens[rank].logit == row->tokens[position].logit)
        rank++;
    return (int32_t)rank;
}

static void write_logprobs(ref_row *row, const tkd_outputs *outputs) {
    const tkd_params *params = row->params;
    if (tkd_logprob_kind_of(params) == TKD_UNTRUNCATED) {
        *row = load(row->request);
        edit_and_rank(row);
        row->temperature = params->temperature > 0 ? params->temperature : 1;
    } else if (tkd_logprob_kind_of(params) == TKD_RAW) {
        *row = load(row->request);
        tkd_ref_rank(row, true);
    }
    float log_total = (float)tkd_log_total(tkd_ref_total(row));
    if (outputs->entropy)
        *outputs->entropy = (float)tkd_ref_entropy(row);
    for (uint32_t i = 0; outputs->tokens && outputs->logprobs && i < outputs->draws; i++)
        outputs->logprobs[i] = logprob_at(row, log_total, position_of(row, outputs->tokens[i]));
    for (uint32_t i = 0; outputs->tokens && outputs->ranks && i < outputs->draws; i++)
        outputs->ranks[i] = rank_at(row, position_of(row, outputs->tokens[i]));
    for (size_t i = 0; outputs->query_width && i < params->query.count; i++)
        outputs->query_logprobs[i] =
            logprob_at(row, log_total, position_of(row, params->query.ids[i]));
    for (size_t i = 0; i < outputs->top_n && i < row->count; i++) {
        outputs->top_ids[i] = row->tokens[i].id;
        outputs->top_logprobs[i] = logprob_at(row, log_total, i);
    }
}

static float reported_probability(const ref_row *row, uint64_t total, size_t position) {
    return tkd_reported_probability(ref_scale(row), row->tokens[position].logit, total);
}

static void write_kept(const ref_row *row, uint64_t total, const tkd_outputs *outputs) {
    size_t kept = 0;
    while (kept < row->count && row->numbers[row->tokens[kept].id])
        kept++;
    if (outputs->kept_counts)
        *outputs->kept_counts = (int32_t)kept;
    for (size_t i = 0; i < kept && i < outputs->kept_width; i++) {
        outputs->kept_ids[i] = row->tokens[i].id;
        outputs->kept_probs[i] = reported_probability(row, total, i);
    }
    if (outputs->probs)
        memset(outputs->probs, 0, row->request->vocab * sizeof *outputs->probs);
    for (size_t i = 0; outputs->probs && i < row->count; i++)
        outputs->probs[row->tokens[i].id] = reported_probability(row, total, i);
}

static tkd_status sample(const tkd_request *request, const tkd_outputs *outputs) {
    const tkd_params *params = request->params;
    ref_row row = load(request);
    uint64_t total;
    tkd_status status = distribution(&row, &total);
    if (status != TKD_OK)
        return status;
    for (uint32_t i = 0; outputs->tokens && i < outputs->draws; i++) {
        outputs->tokens[i] = token_for(&row, total, i);
        if (row.numbers[outputs->tokens[i]]) /* a given token may be one that cannot be drawn */
            tkd_ref_learn(&row, total, outputs, i);
    }
    write_kept(&row, total, outputs);
    if (tkd_wants_logprobs(params, outputs))
        write_logprobs(&row, outputs);
    return TKD_OK;
}

static void ask_grammar(const tkd_request *request, const tkd_outputs *outputs,
                        tkd_grammar_answers *answers) {
    (void)request;
    (void)outputs;
    tkd_ask_about_the_rest(answers);
}

static tkd_status check(const tkd_request *request) {
    ref_row row = load(request);
    return edit_and_rank(&row);
}

static void edit(const tkd_request *request, float *edited) {
    ref_row row = load(request);
    tkd_ref_edit(&row);
    for (size_t id = 0; id < request->vocab; id++)
        edited[id] = isnan(row.logits[id]) ? tkd_float_of_bits(TKD_NAN_BITS) : row.logits[id];
}

/* Rounding, or a q that sums to more than 1, can leave nothing: then p itself serves. */
static tkd_status subtract_draft(ref_row *row, uint64_t *total, const tkd_proposal *proposal) {
    uint64_t left = 0;
    for (size_t id = 0; id < row->request->vocab; id++) {
        float q = row->numbers[id] ? tkd_draft_probability(proposal, id) : 0;
        if (!(q >= 0 && q <= 1))
            return TKD_ERR_DRAFT_PROBS;
        float excess = fmaxf(probability(row, *total, id) - q, 0);
        left += row->numbers[id] = (uint64_t)(excess * TKD_BEST_WEIGHT);
    }
    *total = left ? left : weigh_by_id(row);
    return TKD_OK;
}

static tkd_status verify_token(const tkd_request *request, const tkd_proposal *proposal,
                               tkd_verdict *verdict) {
    ref_row row = load(request);
    uint64_t total;
    tkd_status status = distribution(&row, &total);
    if (status != TKD_OK)
        return status;
    size_t drafted = (size_t)proposal->token;
    uint64_t weight = drafted < request->vocab ? row.numbers[drafted] : 0;
    *verdict = tkd_verdict_of(proposal, tkd_random(row.params, TKD_RANDOM_ACCEPT), weight, total);
    if (verdict->accepted)
        return TKD_OK;
    if (proposal->probs) {
        status = subtract_draft(&row, &total, proposal);
        if (status != TKD_OK)
            return status;
    } else if (proposal->chance > 0 && weight) {
        total -= weight;
        row.numbers[drafted] = 0;
    }
    verdict->replacement = draw(&row, total, tkd_random(row.params, TKD_RANDOM_REPLACE));
    return TKD_OK;
}

static bool draft_mass(const struct tkd_passes *passes, const float *probs, size_t count,
                       uint64_t *mass) {
    (void)passes;
    *mass = 0;
    for (size_t id = 0; id < count; id++) {
        float q = probs[id];
        if (!(q >= 0 && q <= 1))
            return false;
        *mass += (uint64_t)(q * TKD_BEST_WEIGHT);
    }
    return true;
}

static tkd_status continue_beam(const tkd_request *request, size_t *count, int32_t *ids,
                                float *logprobs) {
    ref_row row = load(request);
    tkd_status status = tkd_ref_rank(&row, tkd_rule(row.params, TKD_RULE_TOLERATE_NON_FINITE));
    if (status != TKD_OK)
        return status;
    float log_total = (float)tkd_log_total(tkd_ref_total(&row));
    for (size_t id = 0; id < request->vocab; id++)
        row.logits[id] = -INFINITY;
    for (size_t i = 0; i < row.count; i++)
        row.logits[row.tokens[i].id] = logprob_at(&row, log_total, i);
    status = edit_and_rank(&row);
    if (status != TKD_OK)
        return status;
    *count = tkd_min_size(*count, row.count);
    for (size_t i = 0; i < *count; i++) {
        ids[i] = row.tokens[i].id;
        logprobs[i] = row.tokens[i].logit;
    }
    return TKD_OK;
}

static void write_gradient(const tkd_request *request, const float *probs, tkd_slope slope,
                           void *gradient) {
    for (size_t id = 0; id < request->vocab; id++)
        tkd_store_as(request->dtype, gradient, id,
                     tkd_gradient_at(slope, slope.logarithm != 0, probs[id]));
}

const tkd_algorithm tkd_reference = {.scratch_bytes = scratch_bytes,
                                     .mask_limit = tkd_find_mask_limit,
                                     .sample = sample,
                                     .ask_grammar = ask_grammar,
                                     .check = check,
                                     .edit = edit,
                                     .verify_token = verify_token,
                                     .draft_mass = draft_mass,
                                     .continue_beam = continue_beam,
                                     .write_gradient = write_gradient};
