// The shipped configs, each with the first line of its opening comment.
#include <string.h>

#include "cmd/job.h"
#include "core/base/path.h"
#include "core/config/yaml.h"
#include "core/report/text_table.h"

// Empty where the file does not open with a comment.
static const char *read_description(Pool *pool, const char *path) {
    char *text = file_read_all(pool, path, CONFIG_MAX_BYTES, &(int64_t){0});
    if (!text)
        return NULL;
    char *line = take_line(&text);
    return *line == '#' ? trim_blanks(line + strspn(line, "#")) : "";
}

static bool add_config(Pool *pool, const char *path, Event *event) {
    const char *name = path_stem(pool, path), *description = name ? read_description(pool, path) : NULL;
    if (!description)
        return false;
    Event config = event_part();
    event_text(&config, "name", name);
    event_text(&config, "description", description);
    event_text(&config, "path", path);
    event_append(event, json_object_get(event->fields, "configs"), event_adopt(event, config));
    return true;
}

static void show_configs(Sink *sink, const json_t *fields) {
    const json_t *configs = json_object_get(fields, "configs");
    TextTable table = {0};
    for (size_t i = 0; i < json_array_size(configs); i++) {
        text_table_words(&table, json_text_at(json_array_get(configs, i), "name"));
        text_table_words(&table, json_text_at(json_array_get(configs, i), "description"));
        text_table_end_row(&table);
    }
    text_table_print(&table, sink);
}

static bool list_configs(Invocation *invocation) {
    char found[PATH_MAX];
    const char *folder = job_shipped_folder(found);
    Names paths;
    if (!arguments_lack_overrides(invocation))
        return false;
    if (!folder)
        return refuse(
            "there are no shipped configs; they belong in ../share/trainer/configs, from the program");
    if (!config_list(invocation->pool, folder, strverscmp, &paths))
        return false;
    Event event = event_new("configs");
    event_value(&event, "configs", json_array());
    bool ok = true;
    for (int i = 0; ok && i < paths.count; i++)
        ok = add_config(invocation->pool, paths.names[i], &event);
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
