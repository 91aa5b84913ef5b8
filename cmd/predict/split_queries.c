#include "cmd/predict/split_queries.h"

#include "cmd/judge/sample.h"

// As text in the batch's pool, so that nothing more has to be freed.
static const char *truth_of(Pool *pool, const Sample *sample, const Heads *heads) {
    json_t *list = json_array();
    for (const Head *head = heads->items; head < heads->items + heads->count; head++)
        list = json_with_item(list, sample_truth(sample, head->target, head_type(head)->target));
    return json_to_text(pool, list);
}

bool queries_read_split(Queries *queries, const Split *split, const Heads *heads) {
    for (int64_t record = 0; record < split->source->count; record++) {
        Sample sample;
        if (!split_has(split, record))
            continue;
        if (!sample_read(&queries->pool, split, queries->known, record, &sample))
            return false;
        for (int input = 0; input < queries->known->inputs; input++)
            sample_copy_input(&sample, input, queries_next_input(queries, input));
        Query *query = &queries->items[queries->count];
        *query = (Query){.photo = {sample.name.width, sample.name.height, sample.name.place},
                         .truths = truth_of(&queries->pool, &sample, heads)};
        if (!query->truths || !queries_add(queries, sample.name.input, true))
            return false;
    }
    return queries_flush(queries);
}
