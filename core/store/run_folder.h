// The folder that one run writes to, and the rules for starting in it or going on.
#pragma once

#include "core/store/checkpoint.h"

// A zeroed RunFolder is closed. Its strings belong to the config's pool.
typedef struct {
    const char *path; // NULL until a new folder has been made
    const char *config, *last, *best, *metrics;
    FolderClaim claim;
} RunFolder;

// Finds the folder, and locks it if it exists. Nothing is created, so a run that is then refused leaves
// nothing behind. `out` may be NULL. For a resume, `last` is opened if there is one.
bool run_folder_find(RunFolder *folder, const Node *config, const char *out, bool resume, Checkpoint *last);

// Refuses a precision other than the one that `auto` came to for the run.
bool run_folder_check_precision(const RunFolder *folder, const Node *config, const Progress *earlier);

// Creates the folder if need be, and writes config.yaml.
bool run_folder_begin(RunFolder *folder, const Node *config, const char *config_text);

void run_folder_close(RunFolder *folder);

// Refuses a config that differs in any key from that of `owner`.
bool run_configs_match(const Node *config, const Node *theirs, const char *owner);

// Refuses a config that would train otherwise than rank 0's.
bool run_configs_match_across_ranks(const Node *config, const Node *first);

// The path runs/NAME-N.
const char *run_folder_numbered(Pool *pool, const char *name, long number);

// The highest N below `bound` for which that exists, or 0; -1 after a failure.
long run_folder_highest(const char *name, long bound);

// Makes the next of runs/NAME-1, runs/NAME-2, ..., and returns its path.
const char *run_folder_create_numbered(Pool *pool, const char *name);
