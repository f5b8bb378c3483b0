/* Samplers under random traffic. Each must do what its request does alone, in stateless calls on
 * the reference, with all of its state kept by hand. */
#include "support/scenario.h"
#include "support/support.h"

enum { MOST_ROWS = 6, ACTIONS = 60, MOST_DRAFT = 3, MOST_OUTPUT = 1000, MOST_VOCAB = 300 };

typedef struct {
    uint64_t step;
    float mirostat_mu, adaptive_mean;
} progress;

typedef struct {
    tkd_params options;
    size_t count;
    int32_t output[MOST_OUTPUT];
    progress at[MOST_OUTPUT + 1]; /* for each length of the output */
    uint64_t draws;               /* since the last accepted token */
    int32_t drawn;
    progress learnt;
} by_hand;

typedef struct {
    chooser from;
    tkd_context *context;
    size_t vocab, rows;
    tkd_sampler *samplers[MOST_ROWS];
    by_hand *requests[MOST_ROWS];
    scenario *owners[(MOST_ROWS + 1) * ACTIONS]; /* of the lists that choose_params makes */
    size_t owner_count, good_rows;
} server;

static size_t below(server *all, size_t bound) { return choose(&all->from, bound); }

static tkd_params random_params(server *all) {
    scenario *owner = all->owners[all->owner_count++] = temporary(1, sizeof *owner);
    owner->batch.vocab = all->vocab;
    tkd_params params;
    owner->groups = choose_groups(&all->from);
    choose_params(owner, &all->from, &params);
    params.counts = NULL;
    params.counts_count = 0;
    params.rules |= TKD_RULE_HISTORY_HOLDS_ANY_ID;
    return params;
}

static const float *random_logits(server *all, size_t rows) {
    row_shape shape = (row_shape)below(all, SHAPE_COUNT);
    return make_rows(rows, all->vocab, shape, below(all, 1000));
}

/* ---- A request by hand ---- */

static tkd_params params_of(const by_hand *request) {
    tkd_params params = request->options;
    params.output = (tkd_ids){request->output, request->count};
    params.step = request->at[request->count].step + request->draws;
    if (request->draws)
        params.watermark_key = TKD_NO_WATERMARK;
    params.mirostat_mu = request->at[request->count].mirostat_mu;
    params.adaptive_mean = request->at[request->count].adaptive_mean;
    return params;
}

static void accept_by_hand(by_hand *request, int32_t token) {
    progress now = request->at[request->count];
    progress next = request->draws && request->drawn == token ? request->learnt : now;
    next.step = now.step + (request->draws ? request->draws : 1);
    request->draws = 0;
    request->output[request->count++] = token;
    request->at[request->count] = next;
}

static bool ends_with(const by_hand *request, const int32_t *ids, size_t count) {
    return count <= request->count &&
           memcmp(request->output + request->count - count, ids, count * sizeof *ids) == 0;
}

static bool has_ended_by_hand(const by_hand *request) {
    const tkd_params *options = &request->options;
    bool is_stopped = false;
    for (size_t i = 0; i < options->stop_ids.count; i++)
        is_stopped |= ends_with(request, options->stop_ids.ids + i, 1);
    const int32_t *ids = options->stop_sequences.ids;
    for (size_t i = 0; i < options->stop_sequences.count;
         ids += options->stop_sequences.lengths[i++])
        is_stopped |= ends_with(request, ids, (size_t)options->stop_sequences.lengths[i]);
    return (is_stopped && request->count > (size_t)options->min_tokens) ||
           (options->max_tokens && request->count >= (size_t)options->max_tokens);
}

static void *joined(const void *first, size_t first_bytes, const void *second,
                    size_t second_bytes) {
    char *both = temporary(first_bytes + second_bytes, 1);
    if (first_bytes)
        memcpy(both, first, first_bytes);
    if (second_bytes)
        memcpy(both + first_bytes, second, second_bytes);
    return both;
}

static size_t bytes_of_ids(tkd_sequences sequences) {
    size_t bytes = 0;
    for (size_t i = 0; i < sequences.count; i++)
        bytes += (size_t)sequences.lengths[i] * sizeof(int32_t);
    return bytes;
}

static bool allows(const tkd_params *params, int32_t id) {
    bool is_listed = !params->allowed.ids;
    for (size_t i = 0; params->allowed.ids && i < params->allowed.count; i++)
        is_listed |= params->allowed.ids[i] == id;
    size_t word = (size_t)id / 32;
    return is_listed && (!params->bitmask ||
                         (word < params->bitmask_words && params->bitmask[word] >> id % 32 & 1));
}

static const uint32_t *allowed_by_both(const tkd_params *a, const tkd_params *b, size_t vocab) {
    uint32_t *bitmask = temporary((vocab + 31) / 32, sizeof *bitmask);
    for (int32_t id = 0; id < (int32_t)vocab; id++)
        bitmask[id / 32] |= (uint32_t)(allows(a, id) && allows(b, id)) << id % 32;
    return bitmask;
}

static tkd_params constrained(tkd_params own, const tkd_params *step, size_t vocab) {
    own.bitmask = allowed_by_both(&own, step, vocab);
    own.bitmask_words = (vocab + 31) / 32;
    own.allowed = (tkd_ids){NULL, TKD_ALL};
    own.bias = joined(own.bias, own.bias_count * sizeof(tkd_bias), step->bias,
                      step->bias_count * sizeof(tkd_bias));
    own.bias_count += step->bias_count;
    own.banned.ids =
        joined(own.banned.ids, own.banned.count * 4, step->banned.ids, step->banned.count * 4);
    own.banned.count += step->banned.count;
    tkd_sequences first = own.bad_words, second = step->bad_words;
    own.bad_words =
        (tkd_sequences){joined(first.ids, bytes_of_ids(first), second.ids, bytes_of_ids(second)),
                        joined(first.lengths, first.count * 4, second.lengths, second.count * 4),
                        first.count + second.count};
    own.dry_breakers = step->dry_breakers.count ? step->dry_breakers : own.dry_breakers;
    return own;
}

static tkd_params random_step(server *all) {
    tkd_params step = tkd_default_params(), given = random_params(all);
    step.bias = given.bias;
    step.bias_count = given.bias_count;
    step.allowed = given.allowed;
    step.banned = given.banned;
    step.bitmask = given.bitmask;
    step.bitmask_words = given.bitmask_words;
    step.bad_words = given.bad_words;
    step.dry_breakers = given.dry_breakers;
    return step;
}

/* ---- Calls ---- */

static void check_draw(server *all, size_t row, const tkd_params *step, const float *logits,
                       const tkd_outputs *got, bool accepts) {
    by_hand *request = all->requests[row];
    tkd_params params = params_of(request);
    params = step ? constrained(params, step, all->vocab) : params;
    int32_t token;
    float logprob;
    tkd_status status;
    progress learnt = {0};
    tkd_outputs due = tkd_outputs_of(&token, &status);
    due.logprobs = &logprob;
    due.mirostat_mu = &learnt.mirostat_mu;
    due.adaptive_mean = &learnt.adaptive_mean;
    tkd_batch batch = tkd_batch_of(logits + row * all->vocab, 1, all->vocab, &params);
    ck_assert_int_le(tkd_sample(reference(), &batch, &due), TKD_ERR_ROWS);
    ck_assert_int_eq(got->status[row], status);
    ck_assert_int_eq(got->tokens[row], token);
    ck_assert_mem_eq(&got->logprobs[row], &logprob, sizeof logprob);
    ck_assert(!got->mirostat_mu || got->mirostat_mu[row] == learnt.mirostat_mu);
    if (status != TKD_OK)
        return;
    all->good_rows++;
    request->draws++;
    request->drawn = token;
    request->learnt = learnt;
    if (accepts)
        accept_by_hand(request, token);
}

static void draw_for_all(server *all) {
    tkd_params steps[MOST_ROWS];
    size_t step_count = below(all, 3) ? below(all, 2) * all->rows : 1;
    for (size_t i = 0; i < step_count; i++)
        steps[i] = random_step(all);
    const float *logits = random_logits(all, all->rows);
    tkd_batch batch = tkd_batch_of(logits, all->rows, all->vocab, step_count ? steps : NULL);
    batch.params_count = step_count;
    int32_t tokens[MOST_ROWS];
    tkd_status status[MOST_ROWS], outcome;
    float logprobs[MOST_ROWS], mu[MOST_ROWS];
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    outputs.logprobs = logprobs;
    outputs.mirostat_mu = below(all, 2) ? mu : NULL;
    size_t way = below(all, 4);
    if (way == 0) {
        slicing cut = random_slices(all->vocab, &all->from.state);
        cut.samplers = all->samplers;
        outcome = sample_in_slices(all->context, &batch, &outputs, &cut);
    } else {
        outcome = (way == 1 ? tkd_draw_next : tkd_sample_next)(all->context, &batch, all->samplers,
                                                               &outputs);
    }
    ck_assert_int_le(outcome, TKD_ERR_ROWS);
    for (size_t row = 0; row < all->rows; row++)
        check_draw(all, row, step_count ? &steps[row % step_count] : NULL, logits, &outputs,
                   way != 1);
}

static void check_verdict(server *all, size_t row, size_t first_token, const float *logits,
                          const tkd_drafts *got) {
    by_hand *request = all->requests[row];
    tkd_params params = params_of(request), position = tkd_default_params();
    size_t rows = (size_t)got->lengths[row] + 1, words = got->bitmask_words;
    int32_t accepted, token;
    tkd_status status;
    tkd_drafts due = tkd_drafts_of(1, &got->lengths[row], got->tokens + first_token);
    due.accepted = &accepted;
    due.next_tokens = &token;
    due.status = &status;
    uint32_t *masks = temporary(rows * words, sizeof *masks);
    for (size_t i = 0; i < rows && words; i++) {
        position.bitmask = got->bitmasks + (first_token + row + i) * words;
        position.bitmask_words = words;
        memcpy(masks + i * words, allowed_by_both(&params, &position, all->vocab), words * 4);
    }
    due.bitmasks = words ? masks : NULL;
    due.bitmask_words = words;
    tkd_batch batch =
        tkd_batch_of(logits + (first_token + row) * all->vocab, rows, all->vocab, &params);
    ck_assert_int_le(tkd_verify(reference(), &batch, &due), TKD_ERR_ROWS);
    ck_assert_int_eq(got->status[row], status);
    ck_assert_int_eq(got->accepted[row], accepted);
    ck_assert_int_eq(got->next_tokens[row], token);
    if (status != TKD_OK)
        return;
    request->draws++;
    request->drawn = -1;
    for (int32_t i = 0; i <= accepted; i++)
        accept_by_hand(request, i < accepted ? due.tokens[i] : token);
}

static void verify_for_all(server *all) {
    enum { MOST = MOST_ROWS * (MOST_DRAFT + 1) };
    int32_t lengths[MOST_ROWS], tokens[MOST], accepted[MOST_ROWS], next[MOST_ROWS];
    tkd_status status[MOST_ROWS];
    uint32_t masks[MOST * (MOST_VOCAB / 32 + 1)];
    float *logits = (float *)random_logits(all, MOST);
    size_t count = 0;
    for (size_t row = 0; row < all->rows; row++) {
        lengths[row] = (int32_t)below(all, MOST_DRAFT + 1);
        for (int32_t i = 0; i < lengths[row]; i++, count++) {
            tokens[count] = (int32_t)below(all, all->vocab);
            logits[(count + row) * all->vocab + (size_t)tokens[count]] = 40 * (float)below(all, 3);
        }
    }
    tkd_drafts drafts = tkd_drafts_of((uint32_t)all->rows, lengths, tokens);
    drafts.accepted = accepted;
    drafts.next_tokens = next;
    drafts.status = status;
    for (size_t i = 0; i < COUNT(masks); i++)
        masks[i] = ~(1u << below(all, 32));
    drafts.bitmasks = below(all, 2) ? masks : NULL;
    drafts.bitmask_words = drafts.bitmasks ? (all->vocab + 31) / 32 : 0;
    tkd_batch batch = tkd_batch_of(logits, count + all->rows, all->vocab, NULL);
    ck_assert_int_le(tkd_verify_next(all->context, &batch, all->samplers, &drafts), TKD_ERR_ROWS);
    for (size_t row = 0, first = 0; row < all->rows; first += (size_t)lengths[row++])
        check_verdict(all, row, first, logits, &drafts);
}

/* ---- Requests come, go and change ---- */

static void join(server *all) {
    by_hand *request = all->requests[all->rows] = temporary(1, sizeof *request);
    tkd_params params = request->options = random_params(all);
    request->count = params.output.count;
    for (size_t i = 0; i <= request->count; i++) {
        request->output[i] = i < request->count ? params.output.ids[i] : 0;
        request->at[i] =
            (progress){params.step - request->count + i, params.mirostat_mu, params.adaptive_mean};
    }
    all->samplers[all->rows++] = sampler_of(params);
}

static void leave(server *all, size_t row) {
    tkd_sampler_destroy(all->samplers[row]);
    all->samplers[row] = all->samplers[--all->rows];
    all->requests[row] = all->requests[all->rows];
}

static void clone_or_branch(server *all, size_t row) {
    by_hand *request = all->requests[all->rows] = temporary(1, sizeof *request);
    tkd_sampler **made = &all->samplers[all->rows++];
    *request = *all->requests[row];
    bool is_marked = request->options.watermark_key != TKD_NO_WATERMARK &&
                     request->count >= (size_t)request->options.watermark_width;
    if (is_marked)
        ck_assert_int_eq(tkd_sampler_branch(all->samplers[row], 1, made), TKD_ERR_WATERMARK);
    if (below(all, 2) || is_marked) {
        ck_assert_int_eq(tkd_sampler_clone(all->samplers[row], made), TKD_OK);
        return;
    }
    /* A request with the same seed, stream and step, and nothing else in common. */
    tkd_params counterpart = tkd_default_params();
    counterpart.seed = request->options.seed;
    counterpart.stream = request->options.stream;
    counterpart.step = params_of(request).step;
    tkd_sampler *parent = sampler_of(counterpart), *branch;
    request->options.stream = (uint32_t)below(all, 4);
    ck_assert_int_eq(tkd_sampler_branch(parent, request->options.stream, &branch), TKD_OK);
    ck_assert_int_eq(tkd_sampler_branch(all->samplers[row], request->options.stream, made), TKD_OK);
    request->options.seed = tkd_sampler_params(branch).seed;
    tkd_sampler_destroy(parent);
    tkd_sampler_destroy(branch);
}

static void accept_tokens(server *all, size_t row) {
    by_hand *request = all->requests[row];
    int32_t tokens[3];
    size_t count = below(all, COUNT(tokens) + 1);
    by_hand *before = memcpy(temporary(1, sizeof *before), request, sizeof *before);
    bool has_ended = false;
    for (size_t i = 0; i < count; i++) {
        bool is_drawn = request->draws && below(all, 3);
        tokens[i] = is_drawn ? request->drawn : (int32_t)below(all, all->vocab);
        has_ended |= has_ended_by_hand(request);
        accept_by_hand(request, tokens[i]);
    }
    ck_assert_int_eq(tkd_sampler_accept(all->samplers[row], tokens, count),
                     has_ended ? TKD_ERR_FINISHED : TKD_OK);
    if (has_ended)
        *request = *before;
    ck_assert((tkd_sampler_finished(all->samplers[row]) != 0) == has_ended_by_hand(request));
}

static void force_tokens(server *all, size_t row) {
    by_hand *request = all->requests[row];
    size_t count = below(all, 4);
    tkd_ids old = request->options.forced_output;
    int32_t *forced = temporary(request->count + count, sizeof *forced);
    for (size_t i = 0; i < request->count + count; i++)
        forced[i] = i >= request->count ? (int32_t)below(all, all->vocab)
                    : i < old.count     ? old.ids[i]
                                        : -1;
    ck_assert_int_eq(tkd_sampler_force(all->samplers[row], forced + request->count, count),
                     has_ended_by_hand(request) ? TKD_ERR_FINISHED : TKD_OK);
    if (!has_ended_by_hand(request))
        request->options.forced_output = (tkd_ids){forced, request->count + count};
}

static void roll_back(server *all, size_t row) {
    by_hand *request = all->requests[row];
    size_t count = below(all, 6);
    ck_assert_int_eq(tkd_sampler_rollback(all->samplers[row], count),
                     count <= request->count ? TKD_OK : TKD_ERR_OUTPUT);
    if (count <= request->count) {
        request->count -= count;
        request->draws = 0;
    }
}

static void change_options(server *all, size_t row) {
    by_hand *request = all->requests[row];
    tkd_params own = tkd_sampler_params(all->samplers[row]), wanted = own, old = params_of(request);
    size_t way = below(all, 3);
    if (way == 0) {
        tkd_params step = random_step(all);
        request->options = constrained(request->options, &step, all->vocab);
        ck_assert_int_eq(tkd_sampler_constrain(all->samplers[row], &step), TKD_OK);
        return;
    }
    if (way == 1) {
        wanted.temperature = request->options.temperature = (float)below(all, 3);
    } else {
        wanted = request->options = random_params(all);
        request->options.prompt = old.prompt;
        request->at[request->count] =
            (progress){wanted.step, wanted.mirostat_mu, wanted.adaptive_mean};
        request->draws = 0;
    }
    wanted.prompt = own.prompt;
    wanted.output = own.output;
    ck_assert_int_eq(
        (way == 1 ? tkd_sampler_set : tkd_sampler_set_with_state)(all->samplers[row], &wanted),
        TKD_OK);
}

static void save_and_load(server *all, size_t row) {
    size_t size;
    const unsigned char *bytes = saved_bytes(all->samplers[row], &size);
    tkd_sampler_destroy(all->samplers[row]);
    ck_assert_int_eq(tkd_sampler_load(bytes, size, &all->samplers[row]), TKD_OK);
    tkd_params loaded = tkd_sampler_params(all->samplers[row]);
    if (loaded.watermark_key == TKD_KEY_NOT_SAVED)
        loaded.watermark_key = all->requests[row]->options.watermark_key;
    ck_assert_int_eq(tkd_sampler_set(all->samplers[row], &loaded), TKD_OK);
}

static void act(server *all) {
    static void (*const on_a_row[])(server *, size_t) = {
        leave,     accept_tokens,  accept_tokens, roll_back,
        roll_back, change_options, save_and_load, force_tokens};
    size_t action = below(all, 18), row = all->rows ? below(all, all->rows) : 0;
    if (!all->rows || (action == 0 && all->rows < MOST_ROWS))
        join(all);
    else if (action == 1 && all->rows < MOST_ROWS)
        clone_or_branch(all, row);
    else if (action == 2)
        verify_for_all(all);
    else if (action >= 18 - COUNT(on_a_row))
        on_a_row[17 - action](all, row);
    else
        draw_for_all(all);
}

START_TEST(a_request_does_not_depend_on_other_traffic) {
    size_t episodes = (size_t)by_effort(6, 8, 25), good_rows = 0;
    tkd_context *context = new_context((size_t)_i, 2);
    for (uint64_t seed = 0; seed < episodes; seed++) {
        server all = {.from.state = seed * 8 + (uint64_t)_i, .context = context};
        all.vocab = 2 + below(&all, MOST_VOCAB - 1);
        for (size_t i = 0; i < ACTIONS; i++)
            act(&all);
        while (all.rows)
            leave(&all, 0);
        while (all.owner_count)
            free_scenario(all.owners[--all.owner_count]);
        free_temporaries();
        good_rows += all.good_rows;
    }
    tkd_context_destroy(context);
    ck_assert_uint_gt(good_rows, 20 * episodes);
}
END_TEST

void add_sampler_traffic_tests(TCase *tests) {
    add_backend_test(tests, a_request_does_not_depend_on_other_traffic);
}
