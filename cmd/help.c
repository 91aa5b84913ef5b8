// --help, written from the same tables that read arguments and configs.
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
          "'trainer --version' prints the version. To start, try: trainer run quickstart\n",
          stream);
}

static void print_entry(int depth, const char *name, const char *help) {
    printf("%*s%-*s %s", 2 * depth, "", HELP_COLUMN - 2 * depth, name, help);
}

static void print_options(const Option *options, int depth) {
    for (const Option *option = options; option && option->name; option++) {
        print_entry(depth, option->name, option->help);
        for (int i = 0; option->choices && option->choices[i]; i++)
            printf("%s%s", i ? ", " : ": ", option->choices[i]);
        for (int i = 0, shown = 0; option->only && options->choices && options->choices[i]; i++)
            if (option->only & ONLY(i))
                printf("%s%s", shown++ ? ", " : "; for ", options->choices[i]);
        if (option->required || (option->fallback && strcmp(option->fallback, "{}") != 0))
            printf(" (%s)", option->required ? "required" : option->fallback);
        putchar('\n');
        print_options(option->fields, depth + 1);
    }
}

static void print_type(const char *word, const char *help, const Option *options) {
    print_entry(1, word, help);
    putchar('\n');
    print_options(options, 2);
}

static void print_variant(const DataType *type) {
    print_entry(1, type->word, "with the key ");
    printf("%s: %s\n", type->variant_key, type->variant->help);
    print_options(type->variant->options, 2);
}

static void print_keys(void) {
    puts("\nConfig keys, with their defaults in brackets:");
    print_options(settings_options, 1);
    puts("\nKeys of data:");
    print_options(data_options, 1);
    puts("\nTypes of data:");
    for (const DataType *const *type = data_types; *type; type++) {
        print_type((*type)->word, (*type)->help, (*type)->options);
        print_options((*type)->has_rows ? series_options : NULL, 2);
        if ((*type)->variant)
            print_variant(*type);
    }
    puts("\nLayers; 'word: VALUE' sets the first option:");
    for (const LayerType *const *type = layer_types; *type; type++)
        print_type((*type)->word, (*type)->help, (*type)->options);
    puts("\nEvery layer and block also takes:");
    print_options(item_options, 1);
}

void print_command_help(const Command *command) {
    printf("usage: trainer %s %s%s[KEY=VALUE]... [FLAG]...\n\n%s\n\n", command->name, command->operands,
           *command->operands ? " " : "", command->details);
    for (const Flag *flag = command->flags; flag < command->flags + MOST_FLAGS && flag->name; flag++) {
        char form[64];
        snprintf(form, sizeof form, "%s %s", flag->name, flag->value ? flag->value : "");
        print_type(form, flag->help, NULL);
    }
    print_type("--json", "print one JSON object on each line", NULL);
    if (command->lists_keys)
        print_keys();
}
