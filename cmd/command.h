// A command: arguments in, events out. Declaring a `const Command` under cmd/ adds one.
#pragma once

#include "core/config/node.h"
#include "core/ranks/ranks.h"
#include "core/report/event.h"

enum { MOST_FLAGS = 10 };

typedef struct {
    const char *name;  // --out
    const char *value; // DIR; NULL for a switch
    const char *help;
} Flag;

typedef struct Command Command;

typedef struct {
    Pool *pool; // lasts until the program ends
    const Command *command;
    const char **operands; // those that were left out are NULL
    int operand_count;
    const char *flags[MOST_FLAGS]; // by place in the command's table: the value, "" for a switch, or NULL
    const char **overrides;
    int override_count;
    const char *also_heeds; // keys beside the command's, which a flag gives a use; may be NULL
    bool json, help;
    Ranks ranks; // of one, unless the command has joined or started others
    bool hides_errors;
    int exit_status; // for a command that succeeds
} Invocation;

struct Command {
    const char *name, *operands, *summary;
    int fewest_operands, most_operands;
    Flag flags[MOST_FLAGS];
    const char *details; // for --help
    // The keys and sections that an override can change, separated by spaces; NULL is all. Others get a note.
    const char *heeds;
    bool (*run)(Invocation *invocation);
};

#define MODEL_KEYS "model blocks vars "
#define MACHINE_KEYS "device threads precision micro_batch memory_limit "
#define FILE_KEYS                                                                                 \
    "data.type data.encoding data.quote data.missing data.date_order data.header data.separator " \
    "data.decimal data.layout data.id " PHOTO_KEYS
#define PHOTO_KEYS "data.background data.range data.frames data.resize "

// Every command, from a list that the Makefile generates. It ends with NULL.
extern const Command *const commands[];

bool arguments_parse(const Command *command, int count, char **arguments, Invocation *invocation);

typedef struct {
    double least, most; // whole numbers
    bool is_whole;
} FlagRange;

// `text` is the value of the flag `name`. Where it is NULL, `*value` stays as it is.
bool flag_read_number(const char *name, const char *text, FlagRange range, double *value);

// Refuses an override, for a command that reads no config.
static inline bool arguments_lack_overrides(const Invocation *invocation) {
    return !invocation->override_count || refuse("'%.100s' changes nothing here", invocation->overrides[0]);
}

void print_overview(FILE *stream);
void print_command_help(const Command *command);

// `trainer help config`, which the arguments may narrow to sections, keys, layers or types of data.
bool print_config_help(Pool *pool, int count, char **topics);

// Prints the event as JSON if that was asked for, and otherwise through `show`.
bool command_report(const Invocation *invocation, Event event,
                    void (*show)(Sink *sink, const json_t *fields));
