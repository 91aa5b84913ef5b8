#include "datasets/tokenizers/post_processor.h"

static bool add_id(FrameSide *side, const json_t *id) {
    return side->count < MOST_FRAME_TOKENS
               ? part_read_id(id, &side->ids[side->count++])
               : refuse_part("a post_processor that adds over %d tokens", MOST_FRAME_TOKENS);
}

static bool read_template(const json_t *part, Frame *frame) {
    const json_t *items = json_object_get(part, "single"),
                 *specials = json_object_get(part, "special_tokens");
    int texts = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *name = part_text(json_object_get(item, "SpecialToken"), "id", "");
        const json_t *ids = json_object_get(json_object_get(specials, name), "ids");
        if (json_object_get(item, "Sequence"))
            texts++;
        else if (!ids)
            return refuse("the post_processor has no ids for '%.100s'", name);
        for (size_t k = 0; k < json_array_size(ids); k++)
            if (!add_id(texts ? &frame->closing : &frame->opening, json_array_get(ids, k)))
                return false;
    }
    return texts == 1 || refuse_part("a template that has the text %d times", texts);
}

static bool read_one(void *context, const json_t *part) {
    Frame *frame = context;
    if (part_is(part, "ByteLevel")) // it only moves the tokens' offsets
        return true;
    if (frame->opening.count || frame->closing.count)
        return refuse_part("the post_processor %.100s after one that adds tokens", part_type(part));
    if (part_is(part, "TemplateProcessing"))
        return read_template(part, frame);
    if (part_is(part, "BertProcessing") || part_is(part, "RobertaProcessing"))
        return add_id(&frame->opening, json_array_get(json_object_get(part, "cls"), 1)) &&
               add_id(&frame->closing, json_array_get(json_object_get(part, "sep"), 1));
    return refuse_part("the post_processor %.100s", part_type(part));
}

bool post_processor_read(const json_t *part, Frame *frame) {
    *frame = (Frame){0};
    return part_for_each(part, "processors", read_one, frame);
}
