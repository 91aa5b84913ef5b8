#include <math.h>
#include <string.h>

#include "cmd/command.h"
#include "core/config/config.h"
#include "core/train/settings.h"

static bool refuse_flag(const Command *command, const char *name) {
    Suggestion suggestion = {.given = name};
    for (int i = 0; i < MOST_FLAGS && command->flags[i].name; i++)
        suggestion_offer(&suggestion, command->flags[i].name);
    suggestion_offer(&suggestion, "--json");
    suggestion_offer(&suggestion, "--help");
    refuse("'trainer %s' has no flag %s", command->name, name);
    Suggestion key = {.given = name + strspn(name, "-")};
    for (const Option *option = settings_options; option->name; option++)
        if (option->read != read_node || option->fallback)
            suggestion_offer(&key, option->name);
    if (key.distance > 1 && strcmp(key.given, "lr") != 0)
        return suggestion_append(&suggestion);
    error_append("; settings are given as %s=VALUE", key.distance > 1 ? "optimizer.lr" : key.nearest);
    return false;
}

// The arguments, and the place of the one in hand.
typedef struct {
    char **items;
    int count, place;
} Arguments;

static const char *peek(const Arguments *arguments) {
    return arguments->place + 1 < arguments->count ? arguments->items[arguments->place + 1] : NULL;
}

// Whether they are the two halves of a span such as 10 steps, which was not quoted.
static bool is_split_span(const char *value, const char *next) {
    return next && (starts_with(next, "step") || starts_with(next, "epoch")) && !strpbrk(next, "=.") &&
           parse_number(value, &(double){0});
}

// From `--flag=VALUE` or `--flag VALUE`. A TEXT may be empty, or look like a flag.
static const char *take_value(Pool *pool, const Flag *flag, Arguments *arguments) {
    const char *equals = strchr(arguments->items[arguments->place], '='), *next = peek(arguments);
    const bool is_text = strcmp(flag->value, "TEXT") == 0,
               follows = next && (is_text || !starts_with(next, "--"));
    const char *value = equals ? equals + 1 : follows ? arguments->items[++arguments->place] : NULL;
    if (!value || (!*value && !is_text)) {
        refuse("%s needs a value: %s %s", flag->name, flag->name, flag->value);
        return NULL;
    }
    if (strcmp(flag->value, "SPAN") == 0 && is_split_span(value, peek(arguments)))
        return pool_format(pool, "%s %s", value, arguments->items[++arguments->place]);
    return value;
}

static bool parse_flag(const Command *command, Arguments *arguments, Invocation *invocation) {
    const char *argument = arguments->items[arguments->place];
    char name[100];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    for (int i = 0; i < MOST_FLAGS && command->flags[i].name; i++) {
        const Flag *flag = &command->flags[i];
        if (strcmp(flag->name, name) != 0)
            continue;
        if (invocation->flags[i])
            return refuse("%s is given twice", name);
        if (!flag->value && strchr(argument, '='))
            return refuse("%s takes no value", name);
        invocation->flags[i] = flag->value ? take_value(invocation->pool, flag, arguments) : "";
        return invocation->flags[i] != NULL;
    }
    return refuse_flag(command, name);
}

bool flag_read_number(const char *name, const char *text, FlagRange range, double *value) {
    return !text ||
           (parse_number(text, value) && *value >= range.least && *value <= range.most &&
            (!range.is_whole || *value == floor(*value))) ||
           refuse("%s: expected a %snumber from %s to %s, but found '%.100s'", name,
                  range.is_whole ? "whole " : "", format_count((int64_t)range.least).text,
                  format_count((int64_t)range.most).text, text);
}

bool arguments_parse(const Command *command, int count, char **arguments, Invocation *invocation) {
    invocation->command = command;
    invocation->operands =
        POOL_NEW(invocation->pool, const char *, max64(count, min64(command->most_operands, 8)));
    bool only_paths = false, ok = invocation->operands != NULL;
    for (Arguments rest = {.items = arguments, .count = count}; ok && rest.place < count && !invocation->help;
         rest.place++) {
        const char *argument = arguments[rest.place];
        if (only_paths || strcmp(argument, "-") == 0 ||
            (argument[0] != '-' && !config_is_override(argument))) {
            if (invocation->operand_count == command->most_operands)
                return refuse("unexpected argument '%.200s'; usage: trainer %s %s [KEY=VALUE]...", argument,
                              command->name, command->operands);
            invocation->operands[invocation->operand_count++] = argument;
        } else if (strcmp(argument, "--") == 0) {
            only_paths = true;
        } else if (strcmp(argument, "--json") == 0) {
            invocation->json = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            invocation->help = true;
        } else if (argument[0] == '-') {
            ok = parse_flag(command, &rest, invocation);
        } else {
            ok = POOL_APPEND(invocation->pool, invocation->overrides, invocation->override_count, argument);
        }
    }
    return ok && (invocation->help || invocation->operand_count >= command->fewest_operands ||
                  refuse("an argument is missing; usage: trainer %s %s (--help says more)", command->name,
                         command->operands));
}
