// The shipped configs, each with the first line of its opening comment.
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/job.h"
#include "core/base/path.h"
#include "core/config/yaml.h"
#include "core/report/text_table.h"

static int is_config(const struct dirent *entry) {
    return *entry->d_name != '.' && ends_with(entry->d_name, ".yaml");
}

// Empty where the file does not open with a comment.
static const char *read_description(Pool *pool, const char *path) {
    char *text = file_read_all(pool, path, CONFIG_MAX_BYTES, &(int64_t){0});
    if (!text)
        return NULL;
    char *line = take_line(&text);
    return *line == '#' ? trim_blanks(line + strspn(line, "#")) : "";
}

static bool add_config(Pool *pool, const char *folder, const char *file, Event *event) {
    const char *path = pool_format(pool, "%s/%s", folder, file), *name = path_stem(pool, file);
    const char *description = path && name ? read_description(pool, path) : NULL;
    if (!description)
        return false;
    Event config = {json_object()};
    event_text(&config, "name", name);
    event_text(&config, "description", description);
    event_text(&config, "path", path);
    event->broken |= config.broken;
    event_append(event, json_object_get(event->fields, "configs"), config.fields);
    return true;
}

static void show_configs(Sink *sink, const json_t *fields) {
    const json_t *configs = json_object_get(fields, "configs");
    TextTable table = {0};
    for (size_t i = 0; i < json_array_size(configs); i++) {
        text_table_words(&table, field_text(json_array_get(configs, i), "name"));
        text_table_words(&table, field_text(json_array_get(configs, i), "description"));
        text_table_end_row(&table);
    }
    text_table_print(&table, sink);
}

static bool list_configs(Invocation *invocation) {
    char found[PATH_MAX];
    const char *folder = job_shipped_folder(found);
    struct dirent **entries = NULL;
    if (!arguments_lack_overrides(invocation))
        return false;
    if (!folder)
        return refuse(
            "there are no shipped configs; they belong in ../share/trainer/configs, from the program");
    const int count = scandir(folder, &entries, is_config, versionsort);
    if (count < 0)
        return fail("cannot read the folder %s: %s", folder, strerror(errno));
    Event event = event_new("configs");
    event_value(&event, "configs", json_array());
    bool ok = true;
    for (int i = 0; i < count; i++) {
        ok = ok && add_config(invocation->pool, folder, entries[i]->d_name, &event);
        free(entries[i]);
    }
    free(entries);
    if (!ok)
        json_decref(event.fields);
    return ok && command_report(invocation, event, show_configs);
}

const Command configs_command = {
    .name = "configs",
    .operands = "",
    .summary = "list the shipped configs",
    .details =
        "Lists the configs that can be used by name, as in 'trainer run quickstart', and what each is for.",
    .run = list_configs,
};
