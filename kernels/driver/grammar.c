/* A row is settled once every mask between the certain tokens and the possible ones gives it the
 * same outputs. The grammar's whole mask is one of them, and so are the certain tokens alone. */
#include "driver/grammar.h"

#include "driver/draw.h"
#include "driver/report.h"
#include "driver/run.h"
#include "row/cuts.h"

#define GROWTH 4 /* each round asks about this many times as many tokens as the last */

/* The row, under a mask in place of its bitmask. */
typedef struct {
    tkd_request request;
    tkd_params params;
    tkd_grammar_answers *answers;
    tkd_row_run run;
} trial;

static const tkd_request *under(trial *row, const uint32_t *mask) {
    row->params.bitmask = mask;
    row->params.bitmask_words = row->answers->words;
    return &row->request;
}

/* ---- With a cut ----
 *
 * The lead is the first filters, as far as they are top-k, min-p, top-p or a fixed temperature. Say
 * that every token of the prefix that the lead keeps of the possible tokens is certain. A smaller
 * mask starts with the same prefix, so top-k and min-p keep as much of it. Its total weight is no
 * larger, so top-p keeps no more. If the certain tokens alone give the whole prefix, then every
 * mask between does, and the later steps see nothing else. */

typedef struct {
    size_t filters;
    bool cuts, has_top_p;
} lead;

static lead lead_of(const tkd_plan *plan, const tkd_params *params) {
    lead found = {0};
    while (found.filters < plan->filters.count) {
        const tkd_step *step = plan->filters.steps[found.filters];
        bool is_top_p = step->number == TKD_STEP_TOP_P;
        bool cuts = is_top_p || step->number == TKD_STEP_TOP_K || step->number == TKD_STEP_MIN_P ||
                    (step->is_greedy && step->is_greedy(params));
        if (!cuts && !(step->temperature && step->temperature(params) > 0))
            break;
        found = (lead){found.filters + 1, found.cuts || cuts, found.has_top_p || is_top_p};
        if (step->reads_best && step->reads_best(params).with_ties)
            break; /* a smaller mask can end on more ties, and so leave more weight */
    }
    return found;
}

/* Lists what the lead keeps of the run's view. Without a cut, that is the best token. */
static const tkd_list *run_lead(tkd_row_run *run, lead first) {
    tkd_start_row(&run->row, &run->view);
    run->plan.filters.count = first.filters;
    tkd_resume_filters(run, 0, (tkd_output_needs){0});
    if (!first.cuts)
        tkd_keep_best(&run->row, 1, false);
    tkd_list_all(&run->row);
    return &run->row.list;
}

static bool certain_tokens_keep(trial *row, lead first, size_t count) {
    return tkd_run_scan(&row->run, under(row, row->answers->certain)) == TKD_OK &&
           run_lead(&row->run, first)->count == count;
}

/* ---- With no cut ----
 *
 * The best token is certain, so every mask gives a token the same weight. Weight before the drawn
 * token moves the inverse CDF's point back from it, and weight after it moves the point on. So if
 * the two masks that go furthest each way draw the same token, all masks do. A Gumbel winner beats
 * the tokens of both masks, which together are all the possible ones. */

static int32_t token_under(trial *row, const uint32_t *mask) {
    int32_t token = -1;
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    tkd_output_needs needs = {.estimates = tkd_draw_estimates(&row->request, &outputs)};
    bool is_drawn = tkd_run_filters(&row->run, under(row, mask), needs) == TKD_OK &&
                    tkd_draw(&row->run.row, &outputs) == TKD_OK;
    return is_drawn ? token : -1;
}

/* A mask that follows `before` below `token`, and `after` from there on. */
static const uint32_t *spliced(const tkd_grammar_answers *answers, const uint32_t *before,
                               int32_t token, const uint32_t *after) {
    size_t word = (size_t)token / 32;
    uint32_t earlier = (1u << token % 32) - 1;
    memcpy(answers->spare, before, word * sizeof *before);
    memcpy(answers->spare + word, after + word, (answers->words - word) * sizeof *after);
    answers->spare[word] = (before[word] & earlier) | (after[word] & ~earlier);
    return answers->spare;
}

static bool draw_is_settled(trial *row) {
    tkd_grammar_answers *answers = row->answers;
    int32_t token = token_under(row, answers->possible);
    return token >= 0 && tkd_ask_grammar(answers, &token, 1) &&
           token_under(row, spliced(answers, answers->possible, token, answers->certain)) ==
               token &&
           token_under(row, spliced(answers, answers->certain, token, answers->possible)) == token;
}

/* ---- The rounds ---- */

static bool every_token_matters(const tkd_plan *plan, lead first, const tkd_params *params,
                                const tkd_outputs *outputs) {
    if (tkd_wants_logprobs(params, outputs) && tkd_logprob_kind_of(params) == TKD_UNTRUNCATED)
        return true;
    if (plan->first_cut)
        return !first.cuts;
    return !outputs->tokens || outputs->draws > 1 || tkd_report_needs_survivors(params, outputs);
}

/* Asks about what the lead keeps of the run's view, and writes how many tokens that is to *kept. */
static bool lead_is_settled(trial *row, lead first, size_t *kept) {
    const tkd_list *list = run_lead(&row->run, first);
    *kept = list->count;
    if (!tkd_ask_grammar(row->answers, list->id, list->count))
        return false;
    if (!first.cuts)
        return draw_is_settled(row);
    return !first.has_top_p || certain_tokens_keep(row, first, *kept);
}

/* False if there is nothing left to ask. */
static bool scan_possible(trial *row) {
    tkd_status status = tkd_run_scan(&row->run, under(row, row->answers->possible));
    bool has_ranks = status == TKD_OK && !row->run.view.has_infinities;
    if (!has_ranks && status != TKD_ERR_NO_TOKEN) /* a NaN or +inf hides the ranks */
        tkd_ask_about_the_rest(row->answers);
    return has_ranks && !row->answers->has_failed;
}

static void ask_about_best(trial *row, size_t count) {
    tkd_row *best = &row->run.row;
    tkd_start_row(best, &row->run.view);
    tkd_keep_best(best, count, false);
    tkd_list_all(best);
    tkd_ask_grammar(row->answers, best->list.id, best->list.count);
}

void tkd_ask_what_matters(const tkd_request *request, const tkd_outputs *outputs,
                          tkd_grammar_answers *answers) {
    trial row = {.request = *request, .params = *request->params, .answers = answers};
    row.request.params = &row.params;
    for (size_t count = 0, kept; count < request->vocab && scan_possible(&row);) {
        lead first = lead_of(&row.run.plan, &row.params);
        if (every_token_matters(&row.run.plan, first, &row.params, outputs))
            kept = request->vocab;
        else if (lead_is_settled(&row, first, &kept) || !scan_possible(&row))
            return;
        count = GROWTH * tkd_max_size(count, kept);
        ask_about_best(&row, count);
    }
}
