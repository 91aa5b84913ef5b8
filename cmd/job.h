// What the commands share: a config with its overrides, its data, a device, and the model on it.
#pragma once

#include "cmd/command.h"
#include "core/config/config.h"
#include "core/families/architecture.h"
#include "core/store/checkpoint.h"
#include "core/train/settings.h"
#include "datasets/dataset/data.h"

// Zero it first. It always needs job_close.
typedef struct {
    Node *config;
    Settings settings;
    DataSettings data_settings;
    Data data;
    Architecture architecture; // only for `model: auto`
    Engine engine;
    int copies; // of the model, where it is the mean of a checkpoint's folds; otherwise 0
    Span stop_after;
} Job;

// Where the shipped configs are, or NULL.
const char *job_shipped_folder(char folder[PATH_MAX]);

// `name` is a file or the name of a shipped config.
Node *job_load_config(Pool *pool, const char *name);

// A config with nothing in it, for commands that take only overrides.
Node *job_empty_config(Pool *pool);

// Lays the overrides over `config`, and reads its settings.
bool job_read_settings(Job *job, const Invocation *invocation, Node *config);

// The same, for a config that must have data and a model. The data is then ready to be opened.
bool job_read(Job *job, const Invocation *invocation, Node *config);

static inline bool job_is_auto(const Job *job) {
    return node_is_word(job->settings.model, "auto");
}

// Says what `model: auto` stands for, where the config has that. `architecture` is a checkpoint's, and may be
// NULL.
bool job_choose_model(Job *job, const char *architecture);

// The model for the opened data.
Blueprint job_blueprint(const Job *job);
bool job_build(Job *job);
bool job_build_for_training(Job *job);

// Has the engine tuned when it is planned for training, unless the config says off.
bool job_allow_tuning(Job *job);

// Gives the built model its device, as device_choose does.
bool job_open_device(Job *job, const LoaderJob *timed, const Progress *earlier);

void job_close(Job *job);
