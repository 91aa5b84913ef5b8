#include <string.h>
#include <strings.h>

#include "cmd/job.h"
#include "core/report/terminal.h"
#include "datasets/cache/cache.h"
#include "datasets/published/published.h"

static void show_fetched(Sink *sink, const json_t *fields) {
    fprintf(sink->stream, "%s: %s training and %s test samples in ", json_text_at(fields, "dataset"),
            format_count_at(fields, "train_samples").text, format_count_at(fields, "test_samples").text);
    print_plain(sink->stream, json_text_at(fields, "path"));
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
    for (const Bundle *bundle = bundles; bundle->word; bundle++)
        suggestion_offer(&suggestion, bundle->word);
    refuse("there is no dataset called '%.100s'", name);
    suggestion_append(&suggestion);
    return NULL;
}

static void show_bundle(Sink *sink, const json_t *fields) {
    const char *key = NULL;
    const json_t *path = NULL;
    json_object_foreach((json_t *)fields, key, path) {
        if (strcmp(key, "event") == 0 || strcmp(key, "dataset") == 0)
            continue;
        fprintf(sink->stream, "%s: data.%s is ", json_text_at(fields, "dataset"), key);
        print_plain(sink->stream, json_string_value(path));
        fputc('\n', sink->stream);
    }
}

static bool fetch_bundle(Invocation *invocation, const Bundle *bundle) {
    static const Option options[] = {{"path", read_path, 0, NULL, "the folder to put it in"}, {0}};
    Pool *pool = invocation->pool;
    Job job = {0};
    const char *folder = NULL;
    if (!job_read_settings(&job, invocation, job_empty_config(pool)) ||
        (job.settings.data && !options_read(options, job.settings.data, (void *)&folder)))
        return false;
    folder = folder ? folder : data_folder(pool, bundle->word);
    const char *paths[MOST_BUNDLE_PARTS] = {0};
    for (int i = 0; i < bundle->part_count; i++) {
        paths[i] = folder ? bundle_path(pool, &bundle->parts[i], folder) : NULL;
        if (!paths[i] || !bundle_get(bundle, &bundle->parts[i], folder))
            return false;
    }
    Event event = event_new("fetch");
    event_text(&event, "dataset", bundle->word);
    for (int i = 0; i < bundle->part_count; i++)
        event_text(&event, bundle->parts[i].key, paths[i]);
    return command_report(invocation, event, show_bundle);
}

// Opening both halves downloads, unpacks and checks whatever is not ready.
static bool fetch_published(Invocation *invocation) {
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
        Source *source = type->open(invocation->pool, type,
                                    &(SourceRequest){.place = {.path = folder, .official_test = test},
                                                     .targets = &(TargetRequests){.count = 1}});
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

static bool fetch(Invocation *invocation) {
    for (const Bundle *bundle = bundles; bundle->word; bundle++)
        if (strcasecmp(bundle->word, invocation->operands[0]) == 0)
            return fetch_bundle(invocation, bundle);
    return fetch_published(invocation);
}

const Command fetch_command = {
    .name = "fetch",
    .operands = "DATASET",
    .summary = "download a dataset ahead of a run",
    .fewest_operands = 1,
    .most_operands = 1,
    .details =
        "Downloads and verifies cifar10, cifar100, mnist, fashion_mnist, pets or shakespeare, unless it is "
        "there.\n"
        "It goes to $TRAINER_DATA/DATASET (~/.cache/trainer by default), or to data.path=DIR.\n"
        "TRAINER_MIRROR replaces the usual servers with the addresses of folders that hold the same files.",
    .heeds = "data.path",
    .run = fetch,
};
