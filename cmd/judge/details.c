#include "cmd/judge/details.h"

#include "core/heads/class_scores.h"

static void add_confusion(Event *event, const Names *classes, const int64_t *counts) {
    json_t *rows = json_array();
    for (int actual = 0; actual < classes->count; actual++) {
        json_t *row = json_array();
        for (int predicted = 0; predicted < classes->count; predicted++)
            event_append(event, row, json_integer(*counts++));
        event_append(event, rows, row);
    }
    event_value(event, "classes", names_to_json(classes));
    event_value(event, "confusion", rows);
}

static void add_precisions(Event *event, const Names *classes, const ClassPrecision *precisions) {
    json_t *list = json_array();
    for (int i = 0; i < classes->count; i++) {
        Event own = event_part();
        event_text(&own, "label", classes->names[i]);
        event_integer(&own, "boxes", precisions[i].true_boxes);
        event_real(&own, "ap", precisions[i].ap);
        event_real(&own, "ap50", precisions[i].ap50);
        event_append(event, list, event_adopt(event, own));
    }
    event_value(event, "precisions", list);
}

static void add_each_class(Event *event, HeadTotals totals) {
    const bool of_pixels = field_has_places(totals.head->field);
    json_t *list = json_array();
    for (int label = 0; label < totals.classes; label++) {
        const ClassCounts counts = class_counts(totals, label);
        Event own = event_part();
        event_text(&own, "label", totals.head->field->codec.names.names[label]);
        event_integer(&own, of_pixels ? "pixels" : "samples", (int64_t)counts.actual);
        event_real(&own, "recall", counts.hits / counts.actual);
        event_real(&own, "precision", counts.hits / counts.predicted);
        if (of_pixels)
            event_real(&own, "iou", counts.hits / (counts.actual + counts.predicted - counts.hits));
        else
            event_real(&own, "f1", 2 * counts.hits / (counts.actual + counts.predicted));
        if (head_is_ranked(totals.head))
            event_real(&own, "auc",
                       class_ranking(totals, totals.confusion && totals.classes == 2 ? 1 : label).auc);
        event_append(event, list, event_adopt(event, own));
    }
    event_value(event, "per_class", list);
}

static void add_head(Event *event, HeadTotals totals) {
    const Field *target = totals.head->field;
    const bool of_tokens = target->codec.kind == CODEC_TOKENIZER;
    if (field_has_places(target))
        event_integer(event, of_tokens ? "tokens" : "pixels", (int64_t)totals.sums[SUM_TARGETS]);
    if (totals.confusion)
        add_confusion(event, &target->codec.names, totals.confusion);
    if ((totals.confusion && !of_tokens) || head_type(totals.head)->target == TARGET_LABELS)
        add_each_class(event, totals);
    if (totals.precisions)
        add_precisions(event, &target->codec.names, totals.precisions);
}

void event_add_details(Event *event, const Heads *heads, const Totals *totals) {
    if (heads->count == 1) {
        add_head(event, totals_of_head(totals, heads, 0));
        return;
    }
    Event outputs = event_part();
    for (int i = 0; i < heads->count; i++) {
        Event output = event_part();
        add_head(&output, totals_of_head(totals, heads, i));
        event_value(&outputs, heads->items[i].name, event_adopt(&outputs, output));
    }
    event_value(event, "outputs", event_adopt(event, outputs));
}
