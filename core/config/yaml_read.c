#include "core/config/yaml.h"

#include <jansson.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "core/base/encoding.h"

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text;
    Node place;      // the document, and the line of the current event
    json_t *anchors; // a hash table from an anchor's name to its place in `anchored`
    Node **anchored;
    int anchored_count, nodes;
    size_t aliased_bytes;
} Reader;

static bool refuse_syntax(Reader *reader) {
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return fail("out of memory while reading %s", reader->place.document->name);
    reader->place.line = (int)parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) { // it has an offset in place of a line
        for (size_t i = 0; i < parser->problem_offset; i++)
            reader->place.line += reader->text[i] == '\n';
        return node_refuse(&reader->place, "this is not a text file: %s", parser->problem);
    }
    node_refuse(&reader->place, "this is not valid YAML: %s", parser->problem);
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        error_append(" (%s from line %zu)", parser->context, parser->context_mark.line + 1);
    if (parser->buffer.pointer && *parser->buffer.pointer == '\t')
        error_append("; indent with spaces, not tabs");
    else if (strstr(reader->text, "```"))
        error_append("; remove the ``` lines that came with it");
    else if (strstr(reader->text, "\xc2\xa0"))
        error_append("; the file has no-break spaces, as text copied from a web page does, so retype them");
    return false;
}

static bool advance(Reader *reader) {
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return refuse_syntax(reader);
    reader->place.line = (int)reader->event.start_mark.line + 1;
    return true;
}

static bool count_node(Reader *reader, int depth) {
    if (depth > CONFIG_MAX_DEPTH)
        return node_refuse(&reader->place, "nested past the depth limit of %d", CONFIG_MAX_DEPTH);
    if (++reader->nodes > CONFIG_MAX_NODES)
        return node_refuse(&reader->place, "past the limit of 100,000 nodes, with aliases expanded");
    return true;
}

static Node *expand_alias(Reader *reader, const Node *original, int depth) {
    reader->aliased_bytes += original->text ? strlen(original->text) : 0;
    for (int i = 0; original->kind == NODE_MAP && i < original->count; i++)
        reader->aliased_bytes += strlen(original->items[i]->key);
    if (reader->aliased_bytes > CONFIG_MAX_BYTES) {
        node_refuse(&reader->place, "past the limit of 1 MB, with aliases expanded");
        return NULL;
    }
    Node *copy =
        count_node(reader, depth + (original->kind >= NODE_LIST)) ? node_shallow_copy(original) : NULL;
    for (int i = 0; copy && i < copy->count; i++) {
        copy->items[i] = expand_alias(reader, original->items[i], depth + 1);
        if (!copy->items[i])
            return NULL;
        copy->items[i]->parent = copy;
    }
    return copy;
}

// An anchor is known only once its node is complete, so no alias can form a cycle.
static Node *read_alias(Reader *reader, int depth) {
    const char *name = (const char *)reader->event.data.alias.anchor;
    const json_t *index = json_object_get(reader->anchors, name);
    if (index)
        return expand_alias(reader, reader->anchored[json_integer_value(index)], depth);
    node_refuse(&reader->place, "the alias *%.100s needs an anchor that ends before it", name);
    return NULL;
}

static bool remember_anchor(Reader *reader, const char *name, Node *node) {
    if (json_object_set_new_nocheck(reader->anchors, name, json_integer(reader->anchored_count)) != 0)
        return fail("out of memory");
    return POOL_APPEND(node->document->pool, reader->anchored, reader->anchored_count, node);
}

bool yaml_looks_null(const char *text) {
    return !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

static bool read_scalar(Reader *reader, Node *node) {
    const char *text = (const char *)reader->event.data.scalar.value;
    if (strlen(text) != reader->event.data.scalar.length)
        return node_refuse(node, "text cannot hold a NUL character");
    node->quoted = reader->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    node->kind = !node->quoted && yaml_looks_null(text) ? NODE_NULL : NODE_SCALAR;
    node->text = pool_text(node->document->pool, text);
    return node->text != NULL;
}

static Node *read_any_node(Reader *reader, int depth);

static bool read_list(Reader *reader, Node *list, int depth) {
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!node_append(list, NULL, read_any_node(reader, depth)))
            break;
    }
    return false;
}

static bool add_entry(Node *map, json_t *lines, const char *key, Node *value) {
    if (json_object_set_new_nocheck(lines, key, json_integer(value->line)) != 0)
        return fail("out of memory");
    return node_append(map, key, value);
}

// `<<` brings in the keys that the map lacks, from one map or from a list of them.
static bool merge_into(Node *map, json_t *lines, const Node *source) {
    if (source->kind < NODE_LIST)
        return node_refuse(source, "'<<' merges maps, but found %s", node_describe(source).text);
    for (int i = 0; i < source->count; i++) {
        Node *item = source->items[i];
        if (source->kind == NODE_LIST
                ? !merge_into(map, lines, item)
                : !json_object_get(lines, item->key) && !add_entry(map, lines, item->key, item))
            return false;
    }
    return true;
}

// `lines` holds the line of each key so far.
static bool read_entries(Reader *reader, Node *map, json_t *lines, int depth) {
    const Node *merged = NULL;
    while (advance(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return !merged || merge_into(map, lines, merged);
        Node *key = read_any_node(reader, depth);
        if (key && key->kind != NODE_SCALAR)
            return node_refuse(key, "a key must be a word, but found %s", node_describe(key).text);
        Node *value = key && advance(reader) ? read_any_node(reader, depth) : NULL;
        if (!value)
            break;
        value->line = key->line;
        const json_t *earlier = json_object_get(lines, key->text);
        if (earlier)
            return node_refuse(key, "the key %s is repeated; it is also on line %d", node_describe(key).text,
                               (int)json_integer_value(earlier));
        if (strcmp(key->text, "<<") == 0 && merged)
            return node_refuse(key, "the key '<<' is repeated; merge several maps with <<: [*a, *b]");
        if (strcmp(key->text, "<<") == 0)
            merged = value;
        else if (!add_entry(map, lines, key->text, value))
            break;
    }
    return false;
}

static bool read_map(Reader *reader, Node *map, int depth) {
    json_t *lines = json_object();
    bool ok = lines ? read_entries(reader, map, lines, depth) : fail("out of memory");
    json_decref(lines);
    return ok;
}

// Reads the node that starts at the current event; `depth` collections enclose it.
static Node *read_any_node(Reader *reader, int depth) {
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);
    NodeKind kind = event->type == YAML_SCALAR_EVENT           ? NODE_SCALAR
                    : event->type == YAML_SEQUENCE_START_EVENT ? NODE_LIST
                                                               : NODE_MAP;
    const yaml_char_t *anchor = kind == NODE_SCALAR ? event->data.scalar.anchor
                                : kind == NODE_LIST ? event->data.sequence_start.anchor
                                                    : event->data.mapping_start.anchor;
    const char *name = anchor ? pool_text(reader->place.document->pool, (const char *)anchor) : NULL;
    depth += kind != NODE_SCALAR;
    Node *node = (name || !anchor) && count_node(reader, depth) ? node_new(&reader->place, kind) : NULL;
    if (!node)
        return NULL;
    bool ok = kind == NODE_SCALAR ? read_scalar(reader, node)
              : kind == NODE_LIST ? read_list(reader, node, depth)
                                  : read_map(reader, node, depth);
    return ok && (!name || remember_anchor(reader, name, node)) ? node : NULL;
}

// Empty documents, such as a stray `---` at the end, are passed over.
static Node *read_stream(Reader *reader) {
    Node *root = node_new(&reader->place, NODE_NULL);
    while (root && advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return root;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        Node *node = advance(reader) ? read_any_node(reader, 0) : NULL;
        if (node && node->kind != NODE_NULL && root->kind != NODE_NULL) {
            node_refuse(node, "a second document starts here; a config is one document");
            return NULL;
        }
        if (!node || node->kind != NODE_NULL)
            root = node;
    }
    return NULL;
}

Node *yaml_read(Document document, const char *text, size_t bytes) {
    document.bytes = (int64_t)bytes;
    Document *own = pool_copy(document.pool, &document, sizeof document);
    // What no encoding explains is left as it is, for libyaml to say where it stops being text.
    Reader reader = {
        .text = text_to_utf8(document.pool, encoding_of(text, bytes, USUAL_OTHER_ENCODING), text, &bytes),
        .place = {.document = own, .line = 1},
        .anchors = json_object()};
    Node *root = NULL;
    if (reader.text && own && reader.anchors && yaml_parser_initialize(&reader.parser)) {
        yaml_parser_set_input_string(&reader.parser, (const unsigned char *)reader.text, bytes);
        root = read_stream(&reader);
        own->nodes = reader.nodes;
        yaml_event_delete(&reader.event);
        yaml_parser_delete(&reader.parser);
    } else {
        fail("out of memory while reading %s", document.name);
    }
    json_decref(reader.anchors);
    return root;
}
