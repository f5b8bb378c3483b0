/* Bans given tokens. */
#include "steps/lists.h"
#include "steps/step.h"

static const char *field_at_fault(const tkd_params *params, size_t vocab) {
    return tkd_valid_ids(params->banned, vocab) ? NULL : "banned";
}

static bool is_on(const tkd_params *params) { return params->banned.count > 0; }

static void ban(tkd_edits *edits) {
    for (size_t i = 0; i < edits->params->banned.count; i++)
        tkd_ban(edits, edits->params->banned.ids[i]);
}

const tkd_step tkd_banned_step = {
    .field_at_fault = field_at_fault,
    .status = TKD_ERR_BANNED,
    .message = "banned must be at most 16777216 ids, all in the vocabulary",
    .is_on = is_on,
    .edit = ban,
    .only_lowers = tkd_always,
};
