// --help and `trainer help config`, written from the same tables that read arguments and configs.
#include <string.h>

#include "cmd/command.h"
#include "core/layers/layer.h"
#include "core/train/settings.h"
#include "datasets/dataset/data_settings.h"

enum { HELP_COLUMN = 26 };

void print_overview(FILE *stream) {
    fputs("trainer trains a neural network from a YAML file.\n\n", stream);
    for (const Command *const *command = commands; *command; command++)
        fprintf(stream, "  trainer %-9s%-28s %s\n", (*command)->name, (*command)->operands,
                (*command)->summary);
    fputs("\nEvery command takes --help, --json, and overrides such as batch_size=256 or optimizer.lr=1e-3.\n"
          "'trainer help config' lists every key and layer, and 'trainer help config NAME' shows one.\n"
          "'trainer --version' prints the version. To start, try: trainer run quickstart\n",
          stream);
}

static void print_entry(int depth, const char *name, const char *help) {
    printf("%*s%-*s %s", 2 * depth, "", HELP_COLUMN - 2 * depth, name, help);
}

void print_command_help(const Command *command) {
    printf("usage: trainer %s %s%s[KEY=VALUE]... [FLAG]...\n\n%s\n\n", command->name, command->operands,
           *command->operands ? " " : "", command->details);
    for (const Flag *flag = command->flags; flag < command->flags + MOST_FLAGS && flag->name; flag++) {
        print_entry(1, format_short("%s %s", flag->name, flag->value ? flag->value : "").text, flag->help);
        putchar('\n');
    }
    print_entry(1, "--json", "print one JSON object on each line\n");
    if (strstr(command->operands, "CONFIG"))
        puts("\n'trainer configs' lists the shipped configs, and 'trainer help config' the keys.");
}

// One line of the list of keys. Those that follow it at a greater depth belong to it.
typedef struct {
    int depth;               // 0 for a heading
    const char *name, *help; // a heading is all in `name`
    const char *paths[2];    // the dotted names that ask for it; the second may be NULL
    const Option *option, *table;
    bool is_shown;
} Entry;

// A failed allocation marks the outline, so that only its end needs a check.
typedef struct {
    Pool *pool;
    Entry *entries;
    int count;
    bool broken;
} Outline;

static Entry add_entry(Outline *outline, Entry entry) {
    outline->broken |= !POOL_APPEND(outline->pool, outline->entries, outline->count, entry);
    return entry;
}

// What lies under `parent` goes by both of its paths. An empty path is the top of a config.
static void add_options(Outline *outline, Entry parent, const Option *table) {
    for (const Option *option = table; option && option->name; option++) {
        Entry entry = {parent.depth + 1, option->name, option->help, .option = option, .table = table};
        for (int i = 0; i < COUNT_OF(entry.paths) && parent.paths[i]; i++) {
            entry.paths[i] = pool_format(outline->pool, "%s%s%s", parent.paths[i],
                                         *parent.paths[i] ? "." : "", option->name);
            outline->broken |= !entry.paths[i];
        }
        add_options(outline, add_entry(outline, entry), option->fields);
    }
}

static void add_data_type(Outline *outline, const DataType *type) {
    const Entry keys = {.depth = 1, .paths = {type->word, "data"}};
    add_entry(outline, (Entry){1, type->word, type->help, {type->word}});
    add_options(outline, keys, type->options);
    add_options(outline, keys, type->has_rows ? series_options : NULL);
    if (!type->variant)
        return;
    const char *help =
        pool_format(outline->pool, "with the key %s: %s", type->variant_key, type->variant->help);
    outline->broken |= !help;
    add_entry(outline, (Entry){1, type->word, help, {type->word}});
    add_options(outline, keys, type->variant->options);
}

static Entry add_heading(Outline *outline, const char *text, const char *path, const char *other_path) {
    return add_entry(outline, (Entry){.name = text, .paths = {path, other_path}});
}

static bool make_outline(Outline *outline) {
    add_options(outline, add_heading(outline, "Config keys, with their defaults in brackets:", "", NULL),
                settings_options);
    add_options(outline, add_heading(outline, "Keys of data:", "data", NULL), data_options);
    add_heading(outline, "Types of data:", "data", NULL);
    for (const DataType *const *type = data_types; *type; type++)
        add_data_type(outline, *type);
    add_heading(outline, "Layers; 'word: VALUE' sets the first option:", "layers", "model");
    for (const LayerType *const *type = layer_types; *type; type++)
        add_options(outline, add_entry(outline, (Entry){1, (*type)->word, (*type)->help, {(*type)->word}}),
                    (*type)->options);
    add_options(outline, add_heading(outline, "Every layer and block also takes:", "layers", "model"),
                item_options);
    return !outline->broken;
}

// `lr` finds optimizer.lr too.
static bool is_asked_for(const Entry *entry, const char *topic) {
    for (int i = 0; *topic && i < COUNT_OF(entry->paths) && entry->paths[i]; i++) {
        const char *path = entry->paths[i];
        if (strcmp(path, topic) == 0 ||
            (ends_with(path, topic) && path[strlen(path) - strlen(topic) - 1] == '.'))
            return true;
    }
    return false;
}

// With all that belongs to it, and with the lines that say where it stands.
static void show_entry(Outline *outline, int index) {
    Entry *entries = outline->entries;
    for (int i = index + 1; i < outline->count && entries[i].depth > entries[index].depth; i++)
        entries[i].is_shown = true;
    for (int i = index, depth = entries[index].depth; depth >= 0; i--)
        if (entries[i].depth == depth) {
            entries[i].is_shown = true;
            depth--;
        }
}

static bool show_topic(Outline *outline, const char *topic) {
    Suggestion suggestion = {.given = topic};
    bool found = false;
    if (*topic == '-')
        return refuse("'trainer help config' has no flag %.100s; 'trainer schema' gives the keys as JSON",
                      topic);
    for (int i = 0; i < outline->count; i++) {
        const Entry *entry = &outline->entries[i];
        if (is_asked_for(entry, topic)) {
            show_entry(outline, i);
            found = true;
        }
        for (int path = 0; path < COUNT_OF(entry->paths) && entry->paths[path] && *entry->paths[path]; path++)
            suggestion_offer(&suggestion, entry->paths[path]);
    }
    if (found)
        return true;
    refuse("there is no key, layer or type of data called '%.100s'", topic);
    snprintf(suggestion.all, sizeof suggestion.all,
             "data, layers, or a name that 'trainer help config' lists");
    return suggestion_append(&suggestion);
}

static void print_values(const Option *option, const Option *table) {
    for (int i = 0; option->choices && option->choices[i]; i++)
        printf("%s%s", i ? ", " : ": ", option->choices[i]);
    for (int i = 0, shown = 0; option->only && table->choices && table->choices[i]; i++)
        if (option->only & ONLY(i))
            printf("%s%s", shown++ ? ", " : "; for ", table->choices[i]);
    if (option->required || (option->fallback && strcmp(option->fallback, "{}") != 0))
        printf(" (%s)", option->required ? "required" : option->fallback);
}

bool print_config_help(Pool *pool, int count, char **topics) {
    Outline outline = {.pool = pool};
    if (!make_outline(&outline))
        return false;
    for (int i = 0; i < count; i++)
        if (!show_topic(&outline, topics[i]))
            return false;
    for (int i = 0, printed = 0; i < outline.count; i++) {
        const Entry *entry = &outline.entries[i];
        if (count && !entry->is_shown)
            continue;
        if (entry->depth)
            print_entry(entry->depth, entry->name, entry->help);
        else
            printf("%s%s", printed++ ? "\n" : "", entry->name);
        if (entry->option)
            print_values(entry->option, entry->table);
        putchar('\n');
    }
    return true;
}
