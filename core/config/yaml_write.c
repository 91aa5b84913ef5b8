#include "core/config/yaml.h"

#include <errno.h>
#include <string.h>
#include <yaml.h>

#include "core/base/text_buffer.h"

static bool write_scalar(yaml_emitter_t *emitter, const char *text, bool quoted) {
    yaml_event_t event;
    return yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, (int)strlen(text),
                                        !quoted, true, YAML_ANY_SCALAR_STYLE) &&
           yaml_emitter_emit(emitter, &event);
}

// Short collections of scalars read best on one line, except the `word: value` items of a list.
static bool fits_one_line(const Node *node) {
    enum { MOST_ITEMS = 6 };
    for (int i = 0; i < node->count; i++)
        if (node->items[i]->count)
            return false;
    return node->count <= MOST_ITEMS && (node->key || node->count != 1);
}

static bool write_node(yaml_emitter_t *emitter, const Node *node) {
    if (node->kind < NODE_LIST)
        return write_scalar(emitter, node->kind == NODE_NULL ? "null" : node->text, node->quoted);
    yaml_event_t event;
    bool is_map = node->kind == NODE_MAP, flow = fits_one_line(node);
    bool ok =
        is_map ? yaml_mapping_start_event_initialize(&event, NULL, NULL, true,
                                                     flow ? YAML_FLOW_MAPPING_STYLE : YAML_ANY_MAPPING_STYLE)
               : yaml_sequence_start_event_initialize(
                     &event, NULL, NULL, true, flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_ANY_SEQUENCE_STYLE);
    ok = ok && yaml_emitter_emit(emitter, &event);
    for (int i = 0; ok && i < node->count; i++) {
        const Node *item = node->items[i];
        ok = (!is_map || write_scalar(emitter, item->key, yaml_looks_null(item->key))) &&
             write_node(emitter, item);
    }
    return ok &&
           (is_map ? yaml_mapping_end_event_initialize(&event)
                   : yaml_sequence_end_event_initialize(&event)) &&
           yaml_emitter_emit(emitter, &event);
}

static bool write_document(FILE *stream, const Node *root) {
    yaml_emitter_t emitter;
    yaml_event_t event;
    if (!yaml_emitter_initialize(&emitter))
        return false;
    yaml_emitter_set_output_file(&emitter, stream);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    bool ok = yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING) &&
              yaml_emitter_emit(&emitter, &event) &&
              yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true) &&
              yaml_emitter_emit(&emitter, &event) && write_node(&emitter, root) &&
              yaml_document_end_event_initialize(&event, true) && yaml_emitter_emit(&emitter, &event) &&
              yaml_emitter_flush(&emitter);
    yaml_emitter_delete(&emitter);
    return ok;
}

static bool reads_back(const char *text, size_t bytes) {
    enum { ROOM_FOR_A_TITLE = 100 };
    Pool pool = {0};
    bool ok =
        bytes <= CONFIG_MAX_BYTES - ROOM_FOR_A_TITLE
            ? yaml_read((Document){&pool, "the config with its includes and defaults"}, text, bytes) != NULL
            : refuse("the config, with its includes and defaults, is past the limit of 1 MB");
    pool_free(&pool);
    return ok;
}

// libyaml fails alike for bad text and for lack of memory.
char *yaml_write(const Node *root) {
    Pool pool = {0};
    TextBuffer buffer;
    if (!text_buffer_open(&buffer, &pool))
        return NULL;
    errno = 0;
    bool written =
        write_document(buffer.stream, root) ||
        (errno == ENOMEM
             ? fail("out of memory")
             : refuse("cannot write the config as YAML: every path and name in it must be valid UTF-8"));
    const char *text = text_buffer_close(&buffer);
    char *copy =
        written && text && reads_back(text, buffer.bytes) ? pool_text(root->document->pool, text) : NULL;
    pool_free(&pool);
    return copy;
}
