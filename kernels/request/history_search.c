#include "history_search.h"

#define RUN 32 /* tokens that are passed over at once */

bool tkd_precede(const tkd_request *request, tkd_ids wanted, size_t end) {
    for (size_t age = 1; age <= wanted.count; age++)
        if (wanted.ids[wanted.count - age] != tkd_history_at(request, end - age))
            return false;
    return true;
}

/* It has no branch, so that it vectorises. */
static bool run_lacks(const int32_t *run, int32_t id) {
    int32_t found = 0;
    for (size_t i = 0; i < RUN; i++)
        found |= run[i] == id;
    return !found;
}

/* Whether the RUN tokens before `end` lie together in the prompt or the output, and lack `id`. */
static bool lacks_before(const tkd_params *params, size_t end, int32_t id) {
    if (end <= params->prompt.count)
        return end >= RUN && run_lacks(params->prompt.ids + end - RUN, id);
    end -= params->prompt.count;
    return end >= RUN && end <= params->output.count &&
           run_lacks(params->output.ids + end - RUN, id);
}

size_t tkd_find_last(const tkd_request *request, tkd_ids wanted, size_t first, size_t end) {
    size_t least = first + wanted.count;
    while (end >= least) {
        size_t next = end > RUN ? end - RUN : 0;
        if (lacks_before(request->params, end, wanted.ids[wanted.count - 1]))
            end = next;
        for (; end > next && end >= least; end--)
            if (tkd_precede(request, wanted, end))
                return end;
    }
    return 0;
}
