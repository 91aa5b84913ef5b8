#include "cmd/judge/mistakes.h"

#include <string.h>

#include "cmd/judge/sample.h"
#include "core/base/path.h"
#include "core/base/text_buffer.h"
#include "core/report/event.h"
#include "core/report/page.h"
#include "core/report/sample_figure.h"
#include "core/report/terminal.h"

static json_t *predicted_labels(const Head *head, const float *probabilities) {
    json_t *labels = json_array();
    for (int k = 0; k < head_width(head); k++)
        if (head_predicts_label(head, probabilities[k]))
            labels = json_with_item(labels, json_string(head->field->codec.names.names[k]));
    return labels;
}

// Under the keys that a `prediction` has.
static json_t *with_answer(json_t *entry, const Head *head, const Sample *sample, const Mistake *mistake) {
    const TargetKind kind = head_type(head)->target;
    const float *answer = mistake->answers[head->attributes.output];
    entry = json_with_key(entry, "truth", sample_truth(sample, head->target, kind));
    if (field_has_places(head->field))
        return entry;
    if (kind == TARGET_BOXES)
        return json_with_key(entry, "boxes",
                             sample_boxes(sample, answer, mistake->box_rows, USUAL_MIN_SCORE));
    if (kind == TARGET_NUMBERS)
        return json_with_key(entry, "value", json_from_floats(answer, head_width(head)));
    if (kind == TARGET_LABELS)
        return json_with_key(entry, "labels", predicted_labels(head, answer));
    const int likeliest = index_of_largest(answer, head_width(head));
    entry = json_with_key(entry, "label", json_string(head->field->codec.names.names[likeliest]));
    return json_with_key(entry, "probability", json_from_floats(&answer[likeliest], 1));
}

static json_t *entry_of(Pool *pool, const Review *review, const Network *network, int index, Sample *sample) {
    const Mistake *mistake = &review->worst[index];
    const Heads *heads = &network->heads;
    if (!sample_read(pool, review->split, network->blueprint.schema, mistake->record, sample))
        return NULL;
    json_t *entry = json_pack("{s:o}", "input", json_from_path(sample->name.input)), *outputs = json_object();
    for (const Head *head = heads->items; heads->count > 1 && head < heads->items + heads->count; head++)
        outputs = json_with_key(outputs, head->name, with_answer(json_object(), head, sample, mistake));
    entry = heads->count > 1 ? json_with_key(entry, "outputs", json_incref(outputs))
                             : with_answer(entry, heads->items, sample, mistake);
    json_decref(outputs);
    entry = json_with_key(entry, "loss", isfinite(mistake->loss) ? json_real(mistake->loss) : json_null());
    if (!entry)
        fail("out of memory");
    return entry;
}

json_t *mistakes_to_json(const Review *review, const Network *network) {
    json_t *list = json_array();
    for (int i = 0; i < review->count; i++) {
        Pool pool = {0};
        json_t *entry = entry_of(&pool, review, network, i, &(Sample){0});
        pool_free(&pool);
        if (!entry) {
            json_decref(list);
            return NULL;
        }
        list = json_with_item(list, entry);
    }
    if (!list)
        fail("out of memory");
    return list;
}

// Writes a user's text in the way that is safe where it goes.
typedef void TextWriter(FILE *out, const char *text);

static void write_value(FILE *out, const json_t *value, TextWriter *write) {
    enum { MOST_ITEMS = 8 };
    const size_t count = json_array_size(value);
    if (json_is_string(value))
        write(out, json_string_value(value));
    else if (json_is_number(value))
        fprintf(out, "%.5g", json_number_value(value));
    else if (json_is_object(json_array_get(value, 0)))
        fprintf(out, "%zu box%s", count, count == 1 ? "" : "es");
    else if (!count)
        fputs(json_is_array(value) ? "none" : "-", out);
    for (size_t i = 0; i < count && i <= MOST_ITEMS && !json_is_object(json_array_get(value, 0)); i++) {
        fputs(i == MOST_ITEMS ? " ..." : i ? " | " : "", out);
        if (i < MOST_ITEMS)
            write_value(out, json_array_get(value, i), write);
    }
}

// The truth or the answer, of each output.
static void write_side(FILE *out, const json_t *entry, bool of_truth, TextWriter *write) {
    const char *name = NULL, *before = "";
    const json_t *output = NULL;
    json_object_foreach(json_object_get(entry, "outputs"), name, output) {
        fprintf(out, "%s%s ", before, name);
        write_side(out, output, of_truth, write);
        before = "; ";
    }
    for (const char *const *key = of_truth ? (const char *const[]){"truth", NULL}
                                           : (const char *const[]){"label", "labels", "value", "boxes", NULL};
         *key; key++)
        if (json_object_get(entry, *key))
            write_value(out, json_object_get(entry, *key), write);
    if (!of_truth && json_object_get(entry, "probability"))
        fprintf(out, " (%.1f%%)", 100 * json_real_at(entry, "probability"));
}

static bool has_answer(const json_t *entry) {
    enum { KEYS_OF_A_MASK = 3 }; // input, truth and loss
    return json_object_size(entry) > KEYS_OF_A_MASK || json_object_get(entry, "outputs");
}

void mistakes_print(FILE *out, const json_t *worst) {
    fprintf(out, "\n%9s  the worst samples\n", "loss");
    for (size_t i = 0; i < json_array_size(worst); i++) {
        const json_t *entry = json_array_get(worst, i);
        fprintf(out, "%9s  ", format_figure(json_real_at(entry, "loss")).text);
        print_plain(out, json_text_at(entry, "input"));
        fputs(": truth ", out);
        write_side(out, entry, true, print_plain);
        fputs(has_answer(entry) ? ", answer " : "", out);
        write_side(out, entry, false, print_plain);
        fputc('\n', out);
    }
}

static bool write_row(Pool *pool, FILE *out, const json_t *entry, const Sample *sample) {
    enum { LONGEST_NAME_SHOWN = 40, LONGEST_DESCRIPTION = 300 };
    const char *description = sample_describe(pool, sample);
    fputs("<tr><td class=\"words\">", out);
    page_short_text(out, json_text_at(entry, "input"), LONGEST_NAME_SHOWN);
    fprintf(out, "</td><td>%s</td>", format_figure(json_real_at(entry, "loss")).text);
    for (int side = 0; side < 2; side++) {
        fputs("<td class=\"words\">", out);
        write_side(out, entry, side == 0, page_text);
        fputs("</td>", out);
    }
    fputs("<td class=\"words\"><small>", out);
    page_short_text(out, description ? description : "", LONGEST_DESCRIPTION);
    fputs("</small></td></tr>\n", out);
    return description != NULL;
}

// A mask or boxes as the model found them, in the form of the true ones.
static bool show_answer(Pool *pool, const Head *head, const Mistake *mistake, ShownTarget *shown) {
    const float *answer = *mistake->answers;
    if (head_finds_boxes(head)) {
        int count = 0;
        while (count < mistake->box_rows && answer[count * BOX_VALUES + BOX_CLASS] >= 0 &&
               answer[count * BOX_VALUES + BOX_SCORE] >= USUAL_MIN_SCORE)
            count++;
        shown->field.shape.dims[1] = count;
        shown->values = answer;
        return true;
    }
    int32_t *classes = POOL_NEW(pool, int32_t, shape_count(shown->field.shape));
    for (int64_t pixel = 0; classes && pixel < shape_count(shown->field.shape); pixel++)
        classes[pixel] = index_of_largest(answer + pixel * head_width(head), head_width(head));
    shown->values = classes;
    return classes != NULL;
}

// The markup under a picture.
static const char *caption_of(Pool *pool, const json_t *entry, bool is_drawn_over) {
    enum { LONGEST_SHOWN = 60 };
    const char *input = json_text_at(entry, "input");
    TextBuffer buffer;
    if (!text_buffer_open(&buffer, pool))
        return NULL;
    FILE *out = buffer.stream;
    for (int side = 0; !is_drawn_over && side < 2; side++) {
        fputs(side ? "<br>answer: " : "truth: ", out);
        write_side(out, entry, side == 0, page_text);
    }
    fprintf(out, "%s<br><small title=\"", is_drawn_over ? "truth" : "");
    page_text(out, input);
    fputs("\">", out);
    page_short_text(out, path_name(input), LONGEST_SHOWN);
    fprintf(out, ", loss %s</small>", format_figure(json_real_at(entry, "loss")).text);
    return text_buffer_close(&buffer);
}

static bool write_pictures(Pool *pool, FILE *out, const json_t *entry, const Sample *sample, const Head *head,
                           const Mistake *mistake) {
    enum { LONGEST_SIDE = 256 };
    const bool is_drawn_over = field_has_places(head->field) || head_finds_boxes(head);
    Schema plain = *sample->model;
    ShownSample shown = {
        .schema = &plain, .caption = caption_of(pool, entry, is_drawn_over), .longest_side = LONGEST_SIDE};
    for (int i = 0; i < plain.inputs; i++) {
        plain.fields[i].codec.scale = (Normalisation){0};
        if (plain.fields[i].shape.rank != 4)
            continue;
        float *image = POOL_NEW(pool, float, shape_count(plain.fields[i].shape));
        if (!image)
            return false;
        sample_copy_input(sample, i, image);
        shown.images[i] = image;
    }
    shown.targets[0] = (ShownTarget){*schema_target(sample->stored, 0), sample->fields[plain.inputs]};
    shown.targets[0].field.codec = schema_target(&plain, 0)->codec;
    if (!shown.caption || !write_sample_figure(out, &shown))
        return false;
    shown.caption = "answer";
    return !is_drawn_over ||
           (show_answer(pool, head, mistake, shown.targets) && write_sample_figure(out, &shown));
}

bool mistakes_write(FILE *out, const Review *review, const Network *network, const char *caption) {
    const bool has_pictures = schema_image(network->blueprint.schema) >= 0;
    bool ok = true;
    fprintf(out, "<section class=\"wide\"><h2>Worst samples<small>%s</small></h2>\n", caption);
    fputs(has_pictures
              ? "<div class=\"samples\">\n"
              : "<table><tr><th class=\"words\">sample</th><th>loss</th><th class=\"words\">truth</th>"
                "<th class=\"words\">answer</th><th></th></tr>\n",
          out);
    for (int i = 0; ok && i < review->count; i++) {
        Pool pool = {0};
        Sample sample;
        json_t *entry = entry_of(&pool, review, network, i, &sample);
        ok = entry && (has_pictures ? write_pictures(&pool, out, entry, &sample, network->heads.items,
                                                     &review->worst[i])
                                    : write_row(&pool, out, entry, &sample));
        json_decref(entry);
        pool_free(&pool);
    }
    fputs(has_pictures ? "</div></section>\n" : "</table></section>\n", out);
    return ok;
}
