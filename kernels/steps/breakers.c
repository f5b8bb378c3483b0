#include "steps/breakers.h"

#include "row/repeats.h"

/* The length of the longest breaker that starts at `age` and is complete, or 0. */
static size_t breaker_at(const tkd_request *request, size_t age) {
    tkd_sequences breakers = request->params->dry_breakers;
    const int32_t *ids = breakers.ids;
    int32_t first = tkd_history_back(request, age);
    size_t longest = 0;
    for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++]) {
        size_t length = (size_t)breakers.lengths[i];
        if (*ids == first && length > longest && length <= age + 1 &&
            tkd_ends_at(request, ids, length, age + 1 - length))
            longest = length;
    }
    return longest;
}

/* The least age at which a breaker starts, or `reach`. Each breaker is looked up once. */
static size_t search_suffixes(const tkd_edits *edits, size_t reach) {
    tkd_sequences breakers = edits->params->dry_breakers;
    tkd_suffixes *suffixes = edits->scratch->suffixes;
    tkd_sort_suffixes(suffixes, edits->request, reach);
    /* The suffixes that begin with one breaker are a run in the sorted order. run_ends[i] is the
     * end of the longest run that starts at i. */
    uint16_t *run_ends = edits->scratch->suffix_run_ends;
    memset(run_ends, 0, reach * sizeof *run_ends);
    const int32_t *ids = breakers.ids;
    for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++]) {
        tkd_suffix_run run = tkd_suffixes_with(suffixes, edits->request,
                                               (tkd_ids){ids, (size_t)breakers.lengths[i]});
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

size_t tkd_tokens_since_breaker(const tkd_edits *edits, size_t reach) {
    tkd_sequences breakers = edits->params->dry_breakers;
    if (!breakers.count)
        return reach;
    uint64_t *starts = edits->scratch->spare_bitmap;
    size_t vocab = tkd_whole_vocab(edits->request);
    memset(starts, 0, (vocab + TKD_BLOCK - 1) / TKD_BLOCK * sizeof *starts);
    const int32_t *ids = breakers.ids;
    for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++])
        tkd_set(starts, *ids);

    /* A try walks all the breakers, and the first try nearly always finds one. This many tries cost
     * less than sorting the suffixes would. */
    size_t most_tries = 4 + 32 * reach / (size_t)(ids - breakers.ids);
    for (size_t age = 0, tries = 0; age < reach; age++) {
        int32_t id = tkd_history_back(edits->request, age);
        if (!tkd_is_token(id, vocab) || !tkd_has(starts, id))
            continue;
        if (tries++ == most_tries)
            age = search_suffixes(edits, reach);
        size_t length = age < reach ? breaker_at(edits->request, age) : 0;
        if (length)
            return age + 1 - length;
    }
    return reach;
}
