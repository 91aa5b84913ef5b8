#include "datasets/tables/table_options.h"

#include <ctype.h>
#include <math.h>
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

bool read_column_or_off(const Option *option, Node *node, void *value) {
    return node_is_word(node, "none") || read_text(option, node, value);
}

bool read_header(const Option *option, Node *node, void *value) {
    bool present = false, is_auto = node_is_word(node, "auto");
    if (!is_auto && !read_bool(option, node, &present))
        return node_refuse(node, "expected auto, true or false, but found %s", node_describe(node).text);
    *(HeaderChoice *)value = is_auto ? HEADER_AUTO : present ? HEADER_PRESENT : HEADER_ABSENT;
    return true;
}

bool read_separator(const Option *option, Node *node, void *value) {
    static const struct {
        const char *word;
        char mark;
    } words[] = {{"auto", 0},   {"comma", ','}, {"semicolon", ';'}, {"tab", '\t'},
                 {"\\t", '\t'}, {"space", ' '}, {"bar", '|'}};
    const char *text = NULL;
    if (!read_text(option, node, &text))
        return false;
    if (strlen(text) == 3 && strchr("'\"", text[0]) && text[2] == text[0]) // typed with its quotes
        text = pool_format(node->document->pool, "%c", text[1]);
    for (int i = 0; text && i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i].word) == 0) {
            *(char *)value = words[i].mark;
            return true;
        }
    *(char *)value = (char)(text ? *text : 0);
    return text && ((!text[1] && !isalnum((unsigned char)*text) && !strchr("\"\r\n.+-", *text)) ||
                    node_refuse(node, "expected auto, tab, space or one mark such as ';', but found %s",
                                node_describe(node).text));
}

bool read_label_separator(const Option *option, Node *node, void *value) {
    static const char *const words[][2] = {{"comma", ","}, {"semicolon", ";"}, {"space", " "}, {"bar", "|"}};
    const char **separator = value;
    if (!read_text(option, node, value))
        return false;
    for (int i = 0; i < COUNT_OF(words); i++)
        *separator = strcasecmp(*separator, words[i][0]) == 0 ? words[i][1] : *separator;
    return true;
}

bool read_missing_words(const Option *option, Node *node, void *value) {
    MissingWords *missing = value;
    if (node->kind == NODE_LIST)
        for (int i = 0; i < node->count; i++) // YAML's own word for nothing is a word here
            if (node->items[i]->kind == NODE_NULL ||
                (node->items[i]->kind == NODE_SCALAR && !*node->items[i]->text)) {
                node->items[i] = node_scalar(node, node->items[i]->kind == NODE_NULL ? "null" : " ");
                if (!node->items[i])
                    return false;
                node->items[i]->parent = node;
            }
    missing->is_given = true;
    if (!read_columns(option, node, &missing->words) ||
        !(missing->numbers = POOL_NEW(node->document->pool, double, node->count)))
        return false;
    for (int i = 0; i < node->count; i++)
        missing->numbers[i] =
            parse_number(missing->words.names[i], &missing->numbers[i]) ? missing->numbers[i] : NAN;
    return true;
}

const char *const quote_rules[] = {"auto", "double", "none", NULL};
const char *const decimal_marks[] = {"auto", "point", "comma", NULL};
