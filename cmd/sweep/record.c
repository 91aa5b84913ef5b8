#include "cmd/sweep/record.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/path.h"
#include "core/config/config.h"
#include "core/config/yaml.h"
#include "core/store/run_folder.h"

static const char record_name[] = "sweep.json";

static json_t *argument_to_json(Pool *pool, const char *argument) {
    return json_string(name_to_utf8(pool, argument));
}

static json_t *command_to_json(Pool *pool, const SweepCommand *command) {
    json_t *overrides = json_array();
    for (int i = 0; i < command->override_count; i++)
        overrides = json_with_item(overrides, argument_to_json(pool, command->overrides[i]));
    return json_pack("{s:o, s:o, s:o, s:s*}", "directory", argument_to_json(pool, command->directory),
                     "config", argument_to_json(pool, command->config), "overrides", overrides, "random",
                     command->random);
}

bool sweep_record_write(const char *folder, const SweepPlan *plan, const json_t *trials) {
    Pool pool = {0};
    json_t *record = json_pack("{s:s, s:b, s:o, s:O, s:O}", "config", plan->config_text, "train",
                               plan->command.trains, "command", command_to_json(&pool, &plan->command),
                               "planned", plan->planned, "trials", trials);
    const char *path = pool_format(&pool, "%s/%s", folder, record_name);
    char *text = path ? json_print(record, 0) : NULL;
    const bool ok = text && file_replace(path, text);
    free(text);
    json_decref(record);
    pool_free(&pool);
    return ok;
}

static json_t *load(Pool *pool, const char *path) {
    int64_t bytes = 0;
    const char *text = file_read_whole(pool, path, INT64_MAX, &bytes);
    json_t *record = text ? json_parse(text, (size_t)bytes, 0) : NULL;
    if (text && !record)
        error_prepend("%s is damaged: ", path);
    return record;
}

static bool has_same_trials(const json_t *earlier, const SweepPlan *plan) {
    for (size_t i = 0; plan->command.random && i < json_array_size(earlier); i++)
        if (!json_equal(json_array_get(earlier, i), json_array_get(plan->planned, i)))
            return false;
    return plan->command.random || json_equal(earlier, plan->planned);
}

static bool check_same(Pool *pool, const char *path, const json_t *record, const SweepPlan *plan) {
    const char *text = json_text_at(record, "config");
    const json_t *trials = json_object_get(record, "trials");
    if (!*text || !json_is_array(trials) ||
        json_array_size(trials) > json_array_size(json_object_get(record, "planned")))
        return refuse("%s is damaged", path);
    if (json_flag_at(record, "train") != plan->command.trains)
        return refuse("it was started %s --train", plan->command.trains ? "without" : "with");
    if (!has_same_trials(json_object_get(record, "planned"), plan))
        return refuse("it tries other keys or values, or in another order");
    const Node *config = yaml_read((Document){.pool = pool, .name = path}, text, strlen(text));
    return config && (config->kind == NODE_MAP || refuse("%s is damaged", path)) &&
           run_configs_match(plan->config, config, "the sweep");
}

json_t *sweep_record_read(const char *folder, const SweepPlan *plan) {
    Pool pool = {0};
    const char *path = pool_format(&pool, "%s/%s", folder, record_name);
    json_t *record = path ? load(&pool, path) : NULL;
    json_t *trials = record && check_same(&pool, path, record, plan)
                         ? json_incref(json_object_get(record, "trials"))
                         : NULL;
    json_decref(record);
    pool_free(&pool);
    return trials;
}

static bool read_command(Pool *pool, const json_t *record, SweepCommand *command) {
    const json_t *stored = json_object_get(record, "command");
    if (!*json_text_at(stored, "config"))
        return refuse("%s does not say how it was started; give the same config and values, with --out",
                      record_name);
    *command = (SweepCommand){.directory = pool_text(pool, json_text_at(stored, "directory")),
                              .config = pool_text(pool, json_text_at(stored, "config")),
                              .random = pool_text(pool, json_text_at(stored, "random")),
                              .trains = json_flag_at(record, "train")};
    command->overrides = json_to_names(pool, json_object_get(stored, "overrides"), &command->override_count);
    if (!command->directory || !command->config || !command->random || !command->overrides)
        return false;
    command->random = *command->random ? command->random : NULL;
    for (int i = 0; i < command->override_count; i++)
        if (!config_is_override(command->overrides[i]))
            return refuse("%s is damaged", record_name);
    return true;
}

bool sweep_record_command(Pool *pool, const char *folder, SweepCommand *command) {
    const char *path = pool_format(pool, "%s/%s", folder, record_name);
    json_t *record = path ? load(pool, path) : NULL;
    const bool ok = record && read_command(pool, record, command);
    json_decref(record);
    return ok;
}

bool sweep_has_begun(const char *folder) {
    return folder_has(folder, record_name) || folder_has(folder, "sweep.csv") ||
           folder_has(folder, "trial-1");
}
