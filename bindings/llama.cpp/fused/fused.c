#include "fused.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    struct llama_sampler *own, *replaced;
    llama_token_data *room;
    int32_t room_size;
    /* Set during tkd_apply_to_row: the draw then reads this row, and not the candidates. */
    const tkd_unfilled_row *row;
    struct llama_sampler *grammar;
} sampler_pair;

void tkd_hand_back(const char *what, const char *cause) {
    static _Atomic(const char *) given[64];
    for (size_t i = 0; i < sizeof given / sizeof *given; i++) {
        const char *held = NULL;
        if (atomic_compare_exchange_strong(&given[i], &held, cause))
            fprintf(stderr, "tokendraw leaves %s to llama.cpp's own samplers: %s\n", what, cause);
        if (!held || held == cause)
            return;
    }
}

static const char *name_pair(const struct llama_sampler *sampler) {
    return llama_sampler_name(((const sampler_pair *)sampler->ctx)->own);
}

static void accept_pair(struct llama_sampler *sampler, llama_token token) {
    const sampler_pair *pair = sampler->ctx;
    llama_sampler_accept(pair->own, token);
    llama_sampler_accept(pair->replaced, token);
}

static void apply_pair(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    const sampler_pair *pair = sampler->ctx;
    const tkd_unfilled_row *row = pair->row;
    tkd_status status = row ? tkd_llama_apply_to_logits(pair->own, row->logits, row->vocab,
                                                        pair->grammar, candidates)
                            : tkd_llama_apply(pair->own, candidates);
    if (status == TKD_OK)
        return;
    tkd_hand_back("a draw", tkd_status_message(status));
    if (row)
        tkd_fill_row(row, candidates);
    if (row && pair->grammar)
        llama_sampler_apply(pair->grammar, candidates);
    llama_sampler_apply(pair->replaced, candidates);
}

static void reset_pair(struct llama_sampler *sampler) {
    const sampler_pair *pair = sampler->ctx;
    llama_sampler_reset(pair->own);
    llama_sampler_reset(pair->replaced);
}

static struct llama_sampler *clone_pair(const struct llama_sampler *sampler) {
    const sampler_pair *pair = sampler->ctx;
    struct llama_sampler *own = llama_sampler_clone(pair->own);
    struct llama_sampler *replaced = llama_sampler_clone(pair->replaced);
    struct llama_sampler *copy = own ? tkd_fuse(own, replaced) : NULL;
    if (copy)
        return copy;
    llama_sampler_free(own);
    return replaced;
}

static void free_pair(struct llama_sampler *sampler) {
    sampler_pair *pair = sampler->ctx;
    llama_sampler_free(pair->own);
    llama_sampler_free(pair->replaced);
    free(pair->room);
    free(pair);
}

/* A bad key stops the program, since its text would otherwise go out unmarked. */
static uint64_t watermark_key(void) {
    const char *text = getenv("TOKENDRAW_WATERMARK_KEY");
    if (!text)
        return TKD_NO_WATERMARK;
    char *end;
    errno = 0;
    uint64_t key = strtoull(text, &end, 10);
    if (end != text && !*end && !errno && !strchr(text, '-'))
        return key;
    fputs("tokendraw: TOKENDRAW_WATERMARK_KEY must be a whole number from 0 to 2^64 - 1\n", stderr);
    _Exit(EXIT_FAILURE);
}

static void announce(void) {
    static atomic_flag done = ATOMIC_FLAG_INIT;
    const char *forced = getenv("TOKENDRAW_BACKEND");
    if (!atomic_flag_test_and_set(&done))
        fprintf(stderr, "tokendraw %s (%s) is sampling for llama.cpp%s\n", tkd_version(),
                forced && *forced ? forced : tkd_backend_name(0),
                watermark_key() == TKD_NO_WATERMARK ? "" : ", with a watermark");
}

struct llama_sampler *tkd_fuse(struct llama_sampler *own, struct llama_sampler *replaced) {
    static tkd_llama_hooks interface = {.hooks = {.name = name_pair,
                                                  .accept = accept_pair,
                                                  .apply = apply_pair,
                                                  .reset = reset_pair,
                                                  .clone = clone_pair,
                                                  .free = free_pair}};
    sampler_pair *pair = malloc(sizeof *pair);
    if (!pair)
        return NULL;
    *pair = (sampler_pair){.own = own, .replaced = replaced};
    tkd_llama_params(own)->watermark_key = watermark_key();
    announce();
    return llama_sampler_init(&interface.hooks, pair);
}

static sampler_pair *pair_of(const struct llama_sampler *sampler) {
    return sampler && sampler->iface && sampler->iface->apply == apply_pair ? sampler->ctx : NULL;
}

struct llama_sampler *tkd_fused_own(const struct llama_sampler *sampler) {
    return pair_of(sampler) ? pair_of(sampler)->own : NULL;
}

struct llama_sampler *tkd_fused_replaced(const struct llama_sampler *sampler) {
    return pair_of(sampler) ? pair_of(sampler)->replaced : NULL;
}

uint32_t tkd_fused_seed(const struct llama_sampler *fused) {
    const sampler_pair *pair = fused->ctx;
    bool has_seed = llama_sampler_get_seed(pair->replaced) != LLAMA_DEFAULT_SEED;
    return has_seed ? (uint32_t)tkd_llama_params(pair->own)->seed : LLAMA_DEFAULT_SEED;
}

/* ---- A row whose candidates have not been filled ---- */

const float *tkd_whole_logits(struct llama_context *llama, int32_t position) {
    return tkd_llama_backend_has_run(llama, position) ? NULL
                                                      : llama_get_logits_ith(llama, position);
}

bool tkd_find_unfilled_row(tkd_unfilled_row *row, struct llama_sampler *chain,
                           struct llama_sampler *only_member, struct llama_context *llama,
                           int32_t position) {
    sampler_pair *pair = pair_of(only_member);
    const float *logits = pair ? tkd_whole_logits(llama, position) : NULL;
    if (!logits)
        return false;
    int32_t vocab = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(llama)));
    if (pair->room_size < vocab) { /* most of its pages are never touched */
        free(pair->room);
        pair->room = malloc((size_t)vocab * sizeof *pair->room);
        pair->room_size = pair->room ? vocab : 0;
    }
    *row = (tkd_unfilled_row){chain, only_member, logits, vocab, pair->room};
    return pair->room != NULL;
}

void tkd_fill_row(const tkd_unfilled_row *row, llama_token_data_array *candidates) {
    for (llama_token id = 0; id < row->vocab; id++)
        row->room[id] = (llama_token_data){id, row->logits[id], 0};
    *candidates = (llama_token_data_array){row->room, (size_t)row->vocab, -1, false};
}

/* The call goes through the chain, which keeps llama.cpp's timings. */
void tkd_apply_to_row(const tkd_unfilled_row *row, struct llama_sampler *grammar,
                      llama_token_data_array *candidates) {
    sampler_pair *pair = row->fused->ctx;
    pair->row = row;
    pair->grammar = grammar;
    *candidates = (llama_token_data_array){row->room, 0, -1, false};
    llama_sampler_apply(row->chain, candidates);
    pair->row = NULL;
}

bool tkd_passes_token(struct llama_sampler *sampler, llama_token token) {
    llama_token_data only = {token, 0, 0};
    llama_sampler_apply(sampler, &(llama_token_data_array){&only, 1, -1, false});
    return only.logit > -INFINITY;
}
