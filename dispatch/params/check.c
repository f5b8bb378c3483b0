/* tkd_params_check: the validation of a call, with the name of the field at fault. */
#include "../runtime/platform.h"
#include "defaults.h"
#include "options.h"
#include "validate.h"

typedef struct {
    tkd_params params;
    size_t vocab;
    tkd_status status;
    tkd_fault fault;
} params_check;

/* The field to blame for a fault that belongs to no step. */
static const char *field_of(tkd_status status) {
    static const struct {
        tkd_status status;
        const char *field;
    } fields[] = {{TKD_ERR_RULES, "rules"},     {TKD_ERR_PROMPT, "prompt"},
                  {TKD_ERR_OUTPUT, "output"},   {TKD_ERR_COUNTS, "counts"},
                  {TKD_ERR_ALLOWED, "allowed"}, {TKD_ERR_BITMASK, "bitmask"},
                  {TKD_ERR_QUERY, "query"},     {TKD_ERR_DRAW, "draw"},
                  {TKD_ERR_VOCAB, "vocab"},     {TKD_ERR_NULL, "params"}};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (fields[i].status == status)
            return fields[i].field;
    return "size";
}

static void run_check(void *argument) {
    params_check *check = argument;
    check->status = tkd_validate(&check->params, check->vocab, 0);
    if (check->status != TKD_OK)
        check->fault = tkd_option_fault(&check->params, check->vocab, check->status);
}

tkd_status tkd_params_check(const tkd_params *params, size_t vocab, tkd_fault *fault) {
    params_check check = {.vocab = vocab ? vocab : TKD_MAX_VOCAB};
    check.status = vocab > TKD_MAX_VOCAB ? TKD_ERR_VOCAB : tkd_read_params(&check.params, params);
    if (check.status == TKD_OK)
        tkd_in_float_mode(run_check, &check); /* the host's mode may flush a subnormal to 0 */
    if (fault && check.status != TKD_OK) {
        fault->field = check.fault.field ? check.fault.field : field_of(check.status);
        fault->message =
            check.fault.message ? check.fault.message : tkd_status_message(check.status);
    }
    return check.status;
}
