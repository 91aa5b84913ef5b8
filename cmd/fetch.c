#include <strings.h>

#include "cmd/job.h"
#include "core/report/bar.h"
#include "datasets/published.h"

static void show_fetched(Sink *sink, const json_t *fields) {
    fprintf(sink->stream, "%s: %s training and %s test samples in ", field_text(fields, "dataset"),
            format_count(field_integer(fields, "train_samples")).text,
            format_count(field_integer(fields, "test_samples")).text);
    print_plain(sink->stream, field_text(fields, "path"));
    fputc('\n', sink->stream);
}

static const DataType *find_published(const char *name) {
    Suggestion suggestion = {.given = name};
    for (const DataType *const *type = data_types; *type; type++) {
        if ((*type)->published && strcasecmp((*type)->word, name) == 0)
            return *type;
        if ((*type)->published)
            suggestion_offer(&suggestion, (*type)->word);
    }
    refuse("there is no dataset called '%.100s'", name);
    suggestion_append(&suggestion);
    return NULL;
}

// Opening both halves downloads, unpacks and checks whatever is not ready.
static bool fetch(Invocation *invocation) {
    const DataType *type = find_published(invocation->operands[0]);
    Node *config = type ? job_empty_config(invocation->pool) : NULL;
    Job job = {0};
    if (!config || !node_set(config, "data", node_scalar(config, type->word)) ||
        !job_read_settings(&job, invocation, config) || !job.settings.data ||
        !data_settings_read(job.settings.data, &job.data_settings))
        return false;
    const char *folder = job.data_settings.train.path;
    if (folder && !published_download(type->published, folder))
        return false;
    Event event = event_new("fetch");
    event_text(&event, "dataset", type->word);
    for (int test = 0; test < 2; test++) {
        Source *source =
            type->open(invocation->pool, type, &(SourceRequest){{folder, .official_test = test}});
        if (!source) {
            json_decref(event.fields);
            return false;
        }
        event_text(&event, "path", source->name);
        event_integer(&event, test ? "test_samples" : "train_samples", source->count);
        source->close(source);
    }
    return command_report(invocation, event, show_fetched);
}

const Command fetch_command = {
    .name = "fetch",
    .operands = "DATASET",
    .summary = "download a dataset ahead of a run",
    .fewest_operands = 1,
    .most_operands = 1,
    .details =
        "Downloads and verifies cifar10, cifar100, mnist or fashion_mnist, unless it is there already.\n"
        "It goes to $TRAINER_DATA/DATASET (~/.cache/trainer by default), or to data.path=DIR.\n"
        "TRAINER_MIRROR replaces the usual servers with the addresses of folders that hold the same files.",
    .run = fetch,
};
