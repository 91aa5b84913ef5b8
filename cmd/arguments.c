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

// Takes `--flag`, `--flag VALUE` or `--flag=VALUE` from the arguments at `*place`.
static bool parse_flag(const Command *command, int count, char **arguments, int *place,
                       Invocation *invocation) {
    const char *argument = arguments[*place], *equals = strchr(argument, '=');
    char name[100];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    for (int i = 0; i < MOST_FLAGS && command->flags[i].name; i++) {
        const Flag *flag = &command->flags[i];
        if (strcmp(flag->name, name) != 0)
            continue;
        if (invocation->flags[i])
            return refuse("%s is given twice", name);
        bool is_text =
            flag->value && strcmp(flag->value, "TEXT") == 0; // which may be empty, or look like a flag
        bool follows =
            flag->value && *place + 1 < count && (is_text || !starts_with(arguments[*place + 1], "--"));
        invocation->flags[i] = equals ? equals + 1 : follows ? arguments[++*place] : "";
        bool is_number = flag->value && parse_number(invocation->flags[i], &(double){0});
        if (is_number && *place + 1 < count &&
            (starts_with(arguments[*place + 1], "step") || starts_with(arguments[*place + 1], "epoch")) &&
            strcmp(flag->value, "SPAN") == 0 &&
            !strpbrk(arguments[*place + 1], "=.")) // an unquoted "10 steps"
            invocation->flags[i] =
                pool_format(invocation->pool, "%s %s", invocation->flags[i], arguments[++*place]);
        if (!invocation->flags[i])
            return false;
        if (flag->value)
            return *invocation->flags[i] || ((equals || follows) && is_text) ||
                   refuse("%s needs a value: %s %s", name, name, flag->value);
        return !equals || refuse("%s takes no value", name);
    }
    return refuse_flag(command, name);
}

bool arguments_parse(const Command *command, int count, char **arguments, Invocation *invocation) {
    invocation->command = command;
    invocation->operands =
        POOL_NEW(invocation->pool, const char *, max64(count, min64(command->most_operands, 8)));
    bool only_paths = false, ok = invocation->operands != NULL;
    for (int place = 0; ok && place < count && !invocation->help; place++) {
        const char *argument = arguments[place];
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
            ok = parse_flag(command, count, arguments, &place, invocation);
        } else {
            ok = POOL_APPEND(invocation->pool, invocation->overrides, invocation->override_count, argument);
        }
    }
    return ok && (invocation->help || invocation->operand_count >= command->fewest_operands ||
                  refuse("an argument is missing; usage: trainer %s %s (--help says more)", command->name,
                         command->operands));
}
