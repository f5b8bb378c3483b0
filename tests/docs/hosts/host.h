/* What the manual's C fragments take for granted. Token 1 is the best of the logits. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <tokendraw.h>

static const float logits[] = {0, 50, 25, 0};
static const size_t vocab = 4;
static int32_t token = -1;
static tkd_context *context;

static tkd_outputs start(void) {
    assert(tkd_context_create(NULL, &context) == TKD_OK);
    return tkd_outputs_of(&token, NULL);
}
