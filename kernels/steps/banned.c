/* Bans given tokens. */
#include "steps/step.h"

static bool is_on(const tkd_params *params) { return params->banned.count > 0; }

static void ban(tkd_edits *edits) {
    for (size_t i = 0; i < edits->params->banned.count; i++)
        tkd_ban(edits, edits->params->banned.ids[i]);
}

const tkd_step tkd_banned_step = {
    .is_on = is_on,
    .edit = ban,
};
