#include "datasets/tables/table_source.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

bool read_columns(const Option *option, Node *node, void *value) {
    Names *names = value;
    if (node->kind != NODE_LIST && !node_wrap(node, NULL))
        return false;
    *names = (Names){POOL_NEW(node->document->pool, const char *, node->count), node->count};
    for (int i = 0; names->names && i < node->count; i++)
        if (!read_text(option, node->items[i], &names->names[i]))
            return false;
    return names->names != NULL;
}

bool read_header(const Option *option, Node *node, void *value) {
    bool present = false, is_auto = node_is_word(node, "auto");
    if (!is_auto && !read_bool(option, node, &present))
        return node_refuse(node, "expected auto, true or false, but found %s", node_describe(node).text);
    *(HeaderChoice *)value = is_auto ? HEADER_AUTO : present ? HEADER_PRESENT : HEADER_ABSENT;
    return true;
}

bool read_separator(const Option *option, Node *node, void *value) {
    static const char *const words[] = {"auto", "comma", "semicolon", "tab", "\\t", "space", "bar"};
    const char *text = NULL;
    if (!read_text(option, node, &text))
        return false;
    if (strlen(text) == 3 && strchr("'\"", text[0]) && text[2] == text[0]) // typed with its quotes
        text = pool_format(node->document->pool, "%c", text[1]);
    for (int i = 0; text && i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *(char *)value = "\0,;\t\t |"[i];
            return true;
        }
    *(char *)value = (char)(text ? *text : 0);
    return text && ((!text[1] && !isalnum((unsigned char)*text) && !strchr("\"\r\n.+-", *text)) ||
                    node_refuse(node, "expected auto, tab, space or one mark such as ';', but found %s",
                                node_describe(node).text));
}

const char *const decimal_marks[] = {"auto", "point", "comma", NULL};

const Option table_place_options[] = {
    {TABLE(header, read_header), NULL, "whether a row names the columns"},
    {TABLE(separator, read_separator), NULL, "between cells"},
    {TABLE(decimal, read_choice), NULL, "the decimal mark", .choices = decimal_marks},
    {0},
};

static void close_table(Source *source) {
    prepared_close(&((TableSource *)source)->table.cached);
}

bool table_source_open(Pool *pool, const SourceRequest *request, TableSource *own) {
    const TableSettings *settings = request->place.options;
    const Columns *known = request->known && !request->is_training ? &request->known->table : NULL,
                  *columns = &own->table.columns;
    Table table = {
        NULL, request->place.path, settings, known, true, request->regression, request->feeds_targets};
    if (settings->target.count != 1 && (!settings->target.count || !request->regression))
        return refuse(
            "data.target has %d columns, but a class is one; to predict several numbers, set loss: mse",
            settings->target.count);
    bool ok = table_prepare(pool, &table, request->problems, &own->table);
    own->source = (Source){table.path,
                           table.path,
                           own->table.rows,
                           {DIMS(1, 1), .targets = request->regression ? columns->targets.count : 0},
                           .close = close_table,
                           .digest = own->table.cached.digest,
                           .state = own->table.cached.state,
                           .prepared_bytes = own->table.cached.file.bytes};
    for (int i = 0; ok && i < columns->count; i++)
        if (columns->columns[i].role == COLUMN_TARGET)
            own->source.classes = columns->columns[i].categories;
    if (ok && check_has_samples(&own->source, request->problems))
        return true;
    close_table(&own->source);
    return false;
}

bool table_source_read(const TableSource *own, Range records, void *inputs, void *targets,
                       void (*convert)(const TableSource *own, const float *slots, void *input)) {
    enum { BUFFER_VALUES = 16 << 10 };
    const int64_t width = own->table.slots, size = input_bytes(&own->source.format),
                  count = own->source.format.targets, at_once = max64(1, BUFFER_VALUES / width);
    Pool pool = {0};
    float buffer[BUFFER_VALUES], *block = width <= BUFFER_VALUES ? buffer : POOL_NEW(&pool, float, width);
    bool ok = block != NULL;
    for (int64_t first = records.begin; ok && first < records.end; first += at_once) {
        Range some = {first, min64(first + at_once, records.end)};
        const float *slots = block;
        ok = prepared_table_read(&own->table, some, block);
        for (int64_t i = first - records.begin; ok && i < some.end - records.begin; i++, slots += width) {
            if (inputs)
                convert(own, slots, (char *)inputs + i * size);
            if (targets && count)
                memcpy((float *)targets + i * count, slots + width - count, (size_t)count * sizeof *slots);
            else if (targets)
                ((int32_t *)targets)[i] = (int32_t)slots[width - 1];
        }
    }
    pool_free(&pool);
    return ok;
}
