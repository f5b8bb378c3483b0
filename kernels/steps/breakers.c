/* Finds DRY's latest sequence breaker in the history. */
#include "row/edits.h"
#include "steps/repeats.h"
#include "steps/samplers.h"
#include "steps/suffixes.h"

/* The length of the longest breaker that starts at `age` and is complete, or 0. */
static size_t breaker_at(const tkd_request *request, size_t age) {
    tkd_sequences breakers = request->params->dry_breakers;
    const int32_t *ids = breakers.ids;
    int32_t head = tkd_history_back(request, age);
    size_t longest = 0;
    for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++]) {
        size_t length = (size_t)breakers.lengths[i];
        if (*ids == head && length > longest && length <= age + 1 &&
            tkd_ends_at(request, ids, length, age + 1 - length))
            longest = length;
    }
    return longest;
}

/* The least age at which a breaker starts, or `reach`. Each breaker is looked up once. */
static size_t search_suffixes(const tkd_row *row, size_t reach) {
    tkd_sequences breakers = row->params->dry_breakers;
    tkd_suffixes *suffixes = row->scratch.suffixes;
    tkd_sort_suffixes(suffixes, row->request, reach);
    /* A breaker begins a run of the sorted suffixes. This is the end of the longest run from each.
     */
    uint16_t *run_ends = row->scratch.run_ends;
    memset(run_ends, 0, reach * sizeof *run_ends);
    const int32_t *ids = breakers.ids;
    for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++]) {
        tkd_suffix_run run =
            tkd_suffixes_with(suffixes, row->request, (tkd_ids){ids, (size_t)breakers.lengths[i]});
        if (run.first < run.end && run.end > run_ends[run.first])
            run_ends[run.first] = (uint16_t)run.end;
    }
    size_t latest = reach, covered = 0;
    for (size_t i = 0; i < reach; i++) {
        covered = tkd_max_size(covered, run_ends[i]);
        if (i < covered)
            latest = tkd_min_size(latest, suffixes->ages[i]);
    }
    return latest;
}

size_t tkd_tokens_since_breaker(const tkd_row *row, size_t reach) {
    tkd_sequences breakers = row->params->dry_breakers;
    if (!breakers.count)
        return reach;
    uint64_t *heads = row->scratch.running;
    memset(heads, 0, row->view.blocks * sizeof *heads);
    const int32_t *ids = breakers.ids;
    for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++])
        heads[tkd_word(*ids)] |= tkd_bit(*ids);

    /* A try walks all the breakers, and the first nearly always finds one. This many cost less
     * than sorting the suffixes would. */
    size_t most_tries = 4 + 32 * reach / (size_t)(ids - breakers.ids);
    for (size_t age = 0, tries = 0; age < reach; age++) {
        int32_t id = tkd_history_back(row->request, age);
        if (!tkd_is_token(id, row->request->vocab) || !tkd_has(heads, id))
            continue;
        if (tries++ == most_tries)
            age = search_suffixes(row, reach);
        size_t length = age < reach ? breaker_at(row->request, age) : 0;
        if (length)
            return age + 1 - length;
    }
    return reach;
}
