#include <errno.h>
#include <signal.h>
#include <string.h>

#include "cmd/command.h"
#include "core/base/clock.h"
#include "core/base/notice.h"
#include "core/base/text.h"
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

static void print_message(const char *label, const char *colour, const char *text) {
    bar_clear();
    if (takes_colour(stderr))
        fprintf(stderr, "\x1b[1;%sm%s:\x1b[0m ", colour, label);
    else
        fprintf(stderr, "%s: ", label);
    print_plain(stderr, text);
    fputc('\n', stderr);
}

static void print_note(const char *text) {
    print_message("note", "36", text);
}

static void draw_progress(const char *label, int64_t done, int64_t total, bool in_bytes) {
    static double started, drawn;
    double now = clock_seconds();
    if (done >= total || started == 0) {
        started = drawn = done < total ? now : 0;
        bar_clear();
    } else if (now - drawn >= 0.1 && done > 0) {
        char detail[160];
        double rate = (double)done / (now - started);
        snprintf(detail, sizeof detail, "%s/s  %s left",
                 (in_bytes ? format_bytes : format_count)((int64_t)rate).text,
                 format_duration((double)(total - done) / rate).text);
        bar_draw(label, (double)done / (double)total, detail);
        drawn = now;
    }
}

static bool is_any(const char *argument, const char *first, const char *second) {
    return strcmp(argument, first) == 0 || strcmp(argument, second) == 0;
}

static const Command *find_command(const char *name) {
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
    return NULL;
}

static bool dispatch(int count, char **arguments, Invocation *invocation) {
    if (strcmp(arguments[0], "--version") == 0)
        return puts("trainer " TRAINER_VERSION), true;
    invocation->help = is_any(arguments[0], "--help", "-h") || strcmp(arguments[0], "help") == 0;
    if (invocation->help && count == 1)
        return print_overview(stdout), true;
    int place = invocation->help || (count > 1 && strcmp(arguments[0], "--json") == 0);
    invocation->json = place && !invocation->help;
    const Command *command = find_command(arguments[place]);
    if (!command || !arguments_parse(command, count - place - 1, arguments + place + 1, invocation))
        return false;
    if (invocation->help)
        return print_command_help(command), true;
    return command->run(invocation);
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_overview(stderr);
        return ERROR_INPUT;
    }
    signal(SIGXFSZ, SIG_IGN); // a write past the size limit then fails like one on a full disk
    notice_listen((Listener){print_note, draw_progress});
    Pool pool = {0};
    Invocation invocation = {&pool};
    bool ok = dispatch(count - 1, arguments + 1, &invocation);
    if (ok && !invocation.exit_status && (fflush(stdout) != 0 || ferror(stdout)))
        ok = fail("cannot write the results to standard output");
    if (!ok)
        print_message("error", "31", error_last()->message);
    pool_free(&pool);
    return ok ? invocation.exit_status : (int)error_last()->kind;
}
