#include "core/store/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/path.h"
#include "core/config/yaml.h"
#include "core/store/carried.h"

typedef struct {
    const char *name;
    size_t offset;
} StateField;

#define STATE(name, field) \
    { "state." name, offsetof(Progress, field) }

// Each is one double. All but the first may be absent and are then zero, so a later release can add more.
static const StateField state_fields[] = {
    STATE("step", step),
    STATE("seconds", seconds),
    STATE("planned_steps", planned_steps),
    STATE("val_samples", val_samples),
    STATE("time.data_wait", spent.data_wait),
    STATE("time.validation", spent.validation),
    STATE("time.saving", spent.saving),
    STATE("time.communication", spent.communication),
    STATE("validated_step", validated_step),
    STATE("early_stop.best", watched),
    STATE("early_stop.misses", misses),
    STATE("plateau.best", plateau.best),
    STATE("plateau.misses", plateau.misses),
    STATE("plateau.drops", plateau.drops),
    STATE("plateau.drop_step", plateau.drop_step),
    STATE("best", best),
    STATE("best_step", best_step),
    STATE("metrics_csv.bytes", logs.metrics_bytes),
    STATE("tensorboard.bytes", logs.tensorboard_bytes),
    STATE("threads", threads),
    STATE("gpu", gpu),
    STATE("micro_batch", micro_batch),
    STATE("ranks", ranks),
    STATE("precision", precision),
    STATE("loss_scale", scaler[SCALER_SCALE]),
    STATE("loss_scale.steps", scaler[SCALER_GOOD_STEPS]),
    STATE("follow.arrived", follow.arrived),
    STATE("follow.latest", follow.latest),
    STATE("epoch.seconds", epoch.seconds),
    STATE("epoch.data_wait", epoch.data_wait),
    STATE("interval.seconds", interval.seconds),
    STATE("interval.data_wait", interval.data_wait),
};

static const char *const sum_names[SUM_COUNT] = {
    [SUM_SAMPLES] = "samples",
    [SUM_TARGETS] = "targets",
    [SUM_DIVISOR] = "divisor",
    [SUM_LOSS] = "loss",
    [SUM_LOG_LOSS] = "log_loss",
    [SUM_CORRECT] = "correct",
    [SUM_TRUE_POSITIVES] = "true_positives",
    [SUM_SQUARED_ERROR] = "squared_error",
    [SUM_ABSOLUTE_ERROR] = "absolute_error",
};

// The table, and then each output's sums for the epoch and for the interval.
static int state_count(int outputs) {
    return COUNT_OF(state_fields) + outputs * 2 * SUM_COUNT;
}

// Returns its offset in a Progress.
static size_t state_at(int index, ShortText *name) {
    if (index < COUNT_OF(state_fields)) {
        *name = format_short("%s", state_fields[index].name);
        return state_fields[index].offset;
    }
    index -= COUNT_OF(state_fields);
    const int sum = index % SUM_COUNT, of_interval = index / SUM_COUNT % 2, output = index / SUM_COUNT / 2;
    *name = format_short("state.%s.%s%s", of_interval ? "interval" : "epoch",
                         output ? format_short("output%d.", output + 1).text : "", sum_names[sum]);
    return (of_interval ? offsetof(Progress, interval.sums) : offsetof(Progress, epoch.sums)) +
           (size_t)(output * SUM_COUNT + sum) * sizeof(double);
}

const char *fold_folder(Pool *pool, const char *folder, int fold) {
    return path_join(pool, folder, format_short("fold-%d", fold + 1).text);
}

// Users may have put runs of their own, under such names, into another run's folder.
bool folder_has_folds(const char *path) {
    if (folder_has(path, RUN_LAST) || folder_has(path, RUN_BEST))
        return false;
    for (int fold = 1; fold <= MOST_FOLDS; fold++)
        if (folder_has(path, format_short("fold-%d", fold).text))
            return true;
    return false;
}

static const char *file_in_folder(Pool *pool, const char *folder) {
    static const char *const names[] = {RUN_BEST, RUN_LAST};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *path = path_join(pool, folder, names[i]);
        if (!path || path_exists(path))
            return path;
    }
    refuse("the folder %s holds neither best.safetensors nor last.safetensors", folder);
    if (folder_has_folds(folder))
        error_append("; it has folds, so name one of them, such as %s/fold-1", folder);
    return NULL;
}

// Only the type of data says that the classes are for each pixel.
static bool find_masks(Checkpoint *checkpoint) {
    const Node *type = node_get(node_get(checkpoint->config, "data"), "type");
    Schema *schema = &checkpoint->schema;
    Field *target = &schema->fields[schema->inputs];
    if (!type || !node_is_word(type, "segmentation"))
        return true;
    target->shape = schema->fields->shape;
    target->shape.rank--;
    return (target->shape.rank == 3 && target->codec.kind == CODEC_CATEGORIES &&
            target->dtype == DTYPE_I32) ||
           refuse_malformed_record();
}

static bool read_metadata(Pool *pool, Checkpoint *checkpoint, bool any_weights) {
    const Safetensors *stored = &checkpoint->stored;
    const char *version = safetensors_metadata(stored, "format_version"),
               *config = safetensors_metadata(stored, "config");
    const char *preprocessing = safetensors_metadata(stored, "preprocessing");
    const char *fingerprint = safetensors_metadata(stored, "data_fingerprint");
    if (!version || !config || !preprocessing || !fingerprint)
        return any_weights ||
               refuse("it has weights but no config; to start a run from it, give a config weights=FILE");
    if (strtol(version, NULL, 10) != CHECKPOINT_VERSION)
        return refuse("it has format version %.20s, and this trainer reads version %d; upgrade it", version,
                      CHECKPOINT_VERSION);
    if (!stored->has_checksum)
        return refuse("it is damaged: its checksum is missing");
    const char *architecture = safetensors_metadata(stored, "architecture");
    if (architecture && !(checkpoint->architecture = pool_text(pool, architecture)))
        return false;
    checkpoint->fingerprint = strtoull(fingerprint, NULL, 16);
    checkpoint->config = yaml_read((Document){pool, stored->file.path}, config, strlen(config));
    return checkpoint->config &&
           (checkpoint->config->kind == NODE_MAP || refuse("its config is malformed")) &&
           schema_read(pool, preprocessing, &checkpoint->schema) && find_masks(checkpoint);
}

bool checkpoint_open(Pool *pool, Checkpoint *checkpoint, const char *path, bool any_weights) {
    *checkpoint = (Checkpoint){0};
    path = path_is_folder(path) ? file_in_folder(pool, path) : path;
    if (!path || !safetensors_open(&checkpoint->stored, path))
        return false;
    checkpoint->path = path;
    if (read_metadata(pool, checkpoint, any_weights))
        return true;
    error_prepend("cannot use %s: ", path);
    return false;
}

void checkpoint_close(Checkpoint *checkpoint) {
    safetensors_close(&checkpoint->stored);
    for (; checkpoint->folds > 1; checkpoint->folds--)
        safetensors_close(&checkpoint->later_folds[checkpoint->folds - 2]);
}

Inheritance checkpoint_inheritance(const Checkpoint *checkpoint, const Node *skip) {
    const Safetensors *stored = &checkpoint->stored;
    const StoredTensor *last = NULL; // our tensors are stored in the order of the layers
    for (const StoredTensor *tensor = stored->tensors; tensor && tensor < stored->tensors + stored->count;
         tensor++)
        if (!starts_with(tensor->name, "state.") && (!last || tensor->offset > last->offset))
            last = tensor;
    Inheritance kept = {.has_weights = stored->file.path != NULL, .schema = checkpoint->schema};
    kept.schema.targets = 0;
    // A language model's classes are its vocabulary, which its input keeps.
    for (int i = 0; i < checkpoint->schema.targets && !schema_predicts_next(&checkpoint->schema); i++) {
        const Field *target = schema_target(&checkpoint->schema, i);
        if (!weights_skip(skip, *target->last_weight ? target->last_weight : last ? last->name : ""))
            kept.schema.fields[kept.schema.inputs + kept.schema.targets++] = *target;
    }
    return kept;
}

static bool is_count(double value) {
    return value >= 0 && value < 0x1p62;
}

// Before there was `auto`, the config alone said it.
static double precision_in_config(const Node *config) {
    const Node *given = node_get(config, "precision");
    for (Precision precision = 0; given && precision < PRECISION_AUTO; precision++)
        if (node_is_word(given, precision_names[precision]))
            return 1 + precision;
    return 1 + PRECISION_FP32;
}

bool checkpoint_read_progress(const Checkpoint *checkpoint, Progress *progress) {
    const Safetensors *stored = &checkpoint->stored;
    *progress = (Progress){0};
    for (int index = 0; index < state_count(MOST_OUTPUTS); index++) {
        ShortText name;
        const size_t offset = state_at(index, &name);
        const StoredTensor *tensor = safetensors_find(stored, name.text);
        if (tensor ? strcmp(tensor->dtype, "F64") != 0 || tensor->count != 1 : index == 0)
            return refuse("cannot resume from %s: it has no %s", stored->file.path, name.text);
        if (tensor && !input_read(&stored->file, tensor->offset, (char *)progress + offset, sizeof(double)))
            return false;
    }
    if (!safetensors_find(stored, "state.epoch.divisor")) { // before there were weights, it was this
        progress->epoch.sums.of[0][SUM_DIVISOR] = progress->epoch.sums.of[0][SUM_TARGETS];
        progress->interval.sums.of[0][SUM_DIVISOR] = progress->interval.sums.of[0][SUM_TARGETS];
    }
    if (!progress->precision)
        progress->precision = precision_in_config(checkpoint->config);
    return (is_count(progress->step) && progress->precision >= 1 && progress->precision <= PRECISION_AUTO &&
            progress->micro_batch >= 0 && progress->micro_batch <= INT32_MAX &&
            is_count(progress->follow.arrived) && is_count(progress->follow.latest) &&
            is_count(progress->logs.metrics_bytes) && is_count(progress->logs.tensorboard_bytes)) ||
           refuse("cannot resume from %s: its state is malformed", stored->file.path);
}

// `verdicts` may be NULL.
static json_t *metadata_of(const Network *network, const Provenance *provenance, const char *verdicts) {
    Schema schema = *network->blueprint.schema;
    for (int i = network->heads.count - 1; schema.targets > 1 && i >= 0; i--)
        schema.fields[schema.inputs + network->heads.items[i].target].last_weight =
            network_last_weight(network, i);
    Pool pool = {0};
    char version[16], fingerprint[17];
    snprintf(version, sizeof version, "%d", CHECKPOINT_VERSION);
    snprintf(fingerprint, sizeof fingerprint, "%016" PRIx64, provenance->fingerprint);
    // Hugging Face's loaders look for "format".
    json_t *metadata = json_pack(
        "{s:s, s:s, s:s, s:s, s:s, s:s, s:s*, s:s*}", "format", "pt", "format_version", version, "trainer",
        TRAINER_VERSION, "config", provenance->config, "preprocessing", schema_write(&pool, &schema),
        "data_fingerprint", fingerprint, "tuning", verdicts, "architecture", provenance->architecture);
    pool_free(&pool);
    return metadata;
}

// The doubles come first, so that every tensor is aligned to its type.
static bool declare_all(SafetensorsWriter *writer, const Engine *engine, const Provenance *provenance,
                        bool with_state) {
    const Network *network = &engine->network;
    ShortText name;
    bool ok =
        safetensors_create(writer, metadata_of(network, provenance, with_state ? engine->verdicts : NULL));
    for (int index = 0; ok && with_state && index < state_count(network->heads.count); index++) {
        state_at(index, &name);
        ok = safetensors_declare(writer, name.text, sizeof(double), 0, NULL);
    }
    return ok && (!with_state || carried_declare(engine, writer)) &&
           weights_declare(engine, writer, with_state);
}

static bool check_size(const SafetensorsWriter *writer, const Schema *schema) {
    if (safetensors_check_size(writer))
        return true;
    error_advise(". It lists every word, class and category; %s",
                 schema_tokens(schema) >= 0
                     ? "lower data.vocabulary"
                     : "use fewer classes, or leave out columns of many categories with data.ignore");
    return false;
}

static bool check_preprocessing(const SafetensorsWriter *writer) {
    const json_t *text = json_object_get(json_object_get(writer->header, "__metadata__"), "preprocessing");
    Pool pool = {0};
    const bool ok = schema_read(&pool, json_string_value(text), &(Schema){0});
    pool_free(&pool);
    return ok;
}

// A header does not grow as the run goes on, and that of `last` is the larger.
bool checkpoint_check_readable(const Engine *engine, const Provenance *provenance) {
    SafetensorsWriter writer;
    const bool ok = declare_all(&writer, engine, provenance, true) &&
                    check_size(&writer, engine->network.blueprint.schema) && check_preprocessing(&writer);
    safetensors_finish(&writer, false);
    if (!ok && error_last()->kind == ERROR_INPUT)
        error_prepend("this run's checkpoint could not be read again: ");
    return ok;
}

// The folder is checked once more when the file is open, since the process may be suspended at any point.
bool checkpoint_save(Engine *engine, const FolderClaim *folder, const char *path,
                     const Provenance *provenance, const Progress *progress, bool *diverged) {
    const int doubles = progress ? state_count(engine->network.heads.count) : 0;
    SafetensorsWriter writer;
    ShortText name;
    bool ok = declare_all(&writer, engine, provenance, progress != NULL) && folder_claim_check(folder) &&
              safetensors_begin(&writer, path) && folder_claim_check(folder);
    for (int index = 0; ok && index < doubles; index++)
        ok = safetensors_append(&writer, (const char *)progress + state_at(index, &name), sizeof(double));
    return safetensors_finish(&writer, ok && (!progress || carried_write(engine, &writer)) &&
                                           weights_write(engine, &writer, progress != NULL, diverged));
}
