#include <errno.h>
#include <signal.h>
#include <string.h>

#include "cmd/messages.h"
#include "cmd/team.h"
#include "core/base/binding.h"
#include "core/base/machine.h"
#include "core/report/bar.h"

#define REGISTER(name) extern const Command name;
#include "generated/Command.h"
#undef REGISTER

const Command *const commands[] = {
#define REGISTER(name) &(name),
#include "generated/Command.h"
    NULL,
};

bool command_report(const Invocation *invocation, Event event,
                    void (*show)(Sink *sink, const json_t *fields)) {
    Sink sink = invocation->json ? json_sink(stdout) : (Sink){show, NULL, stdout};
    bar_clear();
    return event_send(event, &sink);
}

static bool is_any(const char *argument, const char *first, const char *second) {
    return strcmp(argument, first) == 0 || strcmp(argument, second) == 0;
}

static const Command *find_command(const char *name, bool for_help) {
    Suggestion suggestion = {.given = name};
    for (const Command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        suggestion_offer(&suggestion, (*command)->name);
    }
    refuse("there is no command '%.100s'", name);
    if (ends_with(name, ".yaml") || ends_with(name, ".yml"))
        error_append("; to train it, use: trainer run %.200s", name);
    else
        suggestion_append(&suggestion);
    if (for_help)
        error_append("%s For a key or a layer, use: trainer help config %.100s",
                     ends_with(error_last()->message, "?") ? "" : ".", name);
    return NULL;
}

static bool dispatch(int count, char **arguments, Invocation *invocation) {
    if (strcmp(arguments[0], "--version") == 0)
        return puts("trainer " TRAINER_VERSION), true;
    invocation->help = is_any(arguments[0], "--help", "-h") || strcmp(arguments[0], "help") == 0;
    if (invocation->help && count == 1)
        return print_overview(stdout), true;
    if (invocation->help && strcmp(arguments[1], "config") == 0)
        return print_config_help(invocation->pool, count - 2, arguments + 2);
    int place = invocation->help || (count > 1 && strcmp(arguments[0], "--json") == 0);
    invocation->json = place && !invocation->help;
    const Command *command = find_command(arguments[place], invocation->help);
    if (!command || !arguments_parse(command, count - place - 1, arguments + place + 1, invocation))
        return team_refuse(invocation);
    if (invocation->help)
        return print_command_help(command), true;
    return command->run(invocation);
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_overview(stderr);
        return ERROR_INPUT;
    }
    binding_release(arguments);
    signal(SIGXFSZ, SIG_IGN); // a write past the size limit then fails like one on a full disk
    machine_spare_addresses();
    messages_listen(false);
    Pool pool = {0};
    Invocation invocation = {&pool, .ranks.count = 1};
    bool ok = dispatch(count - 1, arguments + 1, &invocation);
    if (ok && !invocation.exit_status && (fflush(stdout) != 0 || ferror(stdout)))
        ok = fail("cannot write the results to standard output");
    int status = team_finish(&invocation, ok);
    pool_free(&pool);
    return status;
}
