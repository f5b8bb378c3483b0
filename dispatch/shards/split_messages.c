/* Writes and reads a round's messages. A message is a header, and then the partial result of each
 * row that is still open. See kernels/shards/partial.c. */
#include "../formats/hash.h"
#include "../formats/structs.h"
#include "shards/partial.h"
#include "split.h"

/* ---- Writing ---- */

typedef struct {
    tkd_call call; /* as if the slice were a batch */
    size_t first_id;
} own_slice;

static tkd_status write_row(const tkd_work *work, size_t row, size_t next, void *scratch) {
    const tkd_split_work *piece = (const tkd_split_work *)work;
    const own_slice *slice = piece->task;
    tkd_shard_state *state = tkd_shard_state_of(piece->split, row);
    if (!state->is_open)
        return TKD_OK;
    tkd_request request;
    /* A bad pointer is this rank's alone, and so fails the call. */
    state->partial.status = tkd_call_slice(&slice->call, row, &state->params, scratch, &request);
    if (state->partial.status != TKD_OK)
        return TKD_OK;
    const void *next_logits = tkd_row_logits(&slice->call.batch, next);
    request.next_logits = next_logits ? next_logits : request.logits;
    request.first_id = slice->first_id;
    request.later_tokens = work->vocab - slice->first_id - request.vocab;
    tkd_write_partial(state, &request);
    return TKD_OK;
}

static tkd_status put_partials(tkd_split *split, const tkd_slice *slice) {
    tkd_batch batch = split->call.batch;
    batch.size = sizeof batch; /* it is so already, but GCC cannot see that and warns */
    batch.logits = slice->logits;
    batch.vocab = slice->count;
    batch.stride = slice->stride;
    batch.row_pointers = slice->row_pointers;
    own_slice task = {.first_id = slice->first_id};
    tkd_status status = tkd_begin_call(&task.call, split->context, &batch);
    if (status == TKD_OK)
        status = tkd_split_run(split, split->call.rows, &task, write_row);
    for (size_t row = 0; status == TKD_OK && row < split->call.rows; row++) {
        const tkd_shard_state *state = tkd_shard_state_of(split, row);
        if (!state->is_open)
            continue;
        void *room = tkd_put_words(&split->message, state->partial.count);
        status = room ? state->partial.status : TKD_ERR_MEMORY;
        if (status == TKD_OK)
            memcpy(room, state->partial.words.data, state->partial.count * TKD_WORD);
    }
    return status;
}

static tkd_status write_message(tkd_split *split, const tkd_slice *given, tkd_message *message) {
    tkd_slice slice = {0};
    tkd_status status =
        tkd_read_struct(&slice, sizeof slice, given, TKD_SIZE_UP_TO(tkd_slice, row_pointers));
    if (status != TKD_OK)
        return status;
    size_t vocab = split->call.batch.vocab;
    if (slice.count && (slice.first_id > vocab || slice.count > vocab - slice.first_id))
        return TKD_ERR_SLICES;
    tkd_rewind(&split->message);
    if (!tkd_put_words(&split->message, TKD_HEADER_WORDS))
        return TKD_ERR_MEMORY;
    status = slice.count ? put_partials(split, &slice) : TKD_OK;
    tkd_header header = {TKD_OK, slice.first_id, (uint32_t)slice.count, split->fingerprint, 0};
    if (status == TKD_OK)
        *message = tkd_seal(split->message.words.data, split->message.count, header);
    return status;
}

tkd_status tkd_split_write(tkd_split *split, const tkd_slice *slice, tkd_message *message) {
    if (message)
        *message = (tkd_message){NULL, 0};
    if (!split)
        return TKD_ERR_NULL;
    if (split->failure == TKD_OK)
        tkd_split_fail(split, message ? write_message(split, slice, message) : TKD_ERR_NULL);
    if (split->failure != TKD_OK && message)
        *message =
            tkd_seal(split->refusal, TKD_HEADER_WORDS, (tkd_header){.status = split->failure});
    return split->failure;
}

/* ---- Reading ---- */

typedef struct {
    const tkd_message *messages;
    size_t count;
} delivery;

/* Returns the fault with the lowest number, so that the order of the messages does not matter.
 * Counts in `slices` the messages that hold any columns. */
static tkd_status check_messages(const tkd_split *split, delivery given, size_t *slices) {
    tkd_status worst = TKD_OK;
    for (size_t i = 0; i < given.count; i++) {
        tkd_status status = tkd_check_envelope(given.messages[i]);
        if (status == TKD_OK) {
            tkd_header header = tkd_header_of(given.messages[i]);
            *slices += header.count != 0;
            if (header.status != TKD_OK)
                status = TKD_ERR_OTHER_RANK;
            else if (header.fingerprint != split->fingerprint)
                status = TKD_ERR_OTHER_CALL;
        }
        worst = worst == TKD_OK || (status != TKD_OK && status < worst) ? status : worst;
    }
    return worst;
}

/* Looks from `start` on, since messages mostly come in order. Returns given.count for none. */
static size_t find_slice(delivery given, size_t start, size_t first_id) {
    for (size_t i = 0; i < given.count; i++) {
        size_t at = (start + i) % given.count;
        tkd_header header = tkd_header_of(given.messages[at]);
        if (header.count && header.first_id == first_id)
            return at;
    }
    return given.count;
}

static tkd_status merge_message(tkd_split *split, tkd_message message, void *scratch) {
    tkd_header header = tkd_header_of(message);
    if (header.count > split->call.batch.vocab - split->covered)
        return TKD_ERR_SLICES;
    tkd_reader body = tkd_body_of(message);
    for (size_t row = 0; row < split->call.rows && body.status == TKD_OK; row++) {
        tkd_request whole = tkd_whole_row(split, row, scratch);
        if (tkd_shard_state_of(split, row)->is_open)
            tkd_merge_partial(tkd_shard_state_of(split, row), &whole, header.first_id, header.count,
                              &body);
    }
    split->covered += header.count;
    split->heard = tkd_mix(split->heard, header.checksum);
    split->boundaries = tkd_mix(split->boundaries, header.count) | 1;
    tkd_require(&body, !body.left, TKD_ERR_MESSAGE);
    return body.status;
}

static tkd_status merge_messages(const tkd_work *work, size_t item, size_t next, void *scratch) {
    (void)item, (void)next;
    const tkd_split_work *piece = (const tkd_split_work *)work;
    delivery given = *(const delivery *)piece->task;
    size_t slices = 0;
    tkd_status status = check_messages(piece->split, given, &slices);
    for (size_t at = 0; status == TKD_OK && slices; slices--) {
        at = find_slice(given, at, piece->split->covered);
        status = at < given.count ? merge_message(piece->split, given.messages[at], scratch)
                                  : TKD_ERR_SLICES;
    }
    return status;
}

tkd_status tkd_split_read(tkd_split *split, const tkd_message *messages, size_t count) {
    if (!split)
        return TKD_ERR_NULL;
    if (tkd_split_fail(split, !messages && count ? TKD_ERR_NULL : TKD_OK) != TKD_OK)
        return split->failure;
    return tkd_split_run(split, 1, &(delivery){messages, count}, merge_messages);
}
