#include "core/train/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/path.h"
#include "core/config/yaml.h"
#include "core/train/carried.h"
#include "core/train/preprocessing.h"

typedef struct {
    const char *name;
    size_t offset;
} StateField;

// NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot stand in parentheses
// clang-format off
#define STATE(name, field) {"state." name, offsetof(Progress, field)}
#define TALLY(kind)                                                          \
    STATE(#kind ".seconds", kind.seconds),                                   \
    STATE(#kind ".data_wait", kind.data_wait),                               \
    STATE(#kind ".samples", kind.metrics.sums[METRIC_SAMPLES]),              \
    STATE(#kind ".targets", kind.metrics.sums[METRIC_TARGETS]),              \
    STATE(#kind ".loss", kind.metrics.sums[METRIC_LOSS]),                    \
    STATE(#kind ".log_loss", kind.metrics.sums[METRIC_LOG_LOSS]),            \
    STATE(#kind ".correct", kind.metrics.sums[METRIC_CORRECT]),              \
    STATE(#kind ".squared_error", kind.metrics.sums[METRIC_SQUARED_ERROR]),  \
    STATE(#kind ".absolute_error", kind.metrics.sums[METRIC_ABSOLUTE_ERROR])
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

// Each is one double. All but the first may be absent and are then zero, so a later release can add more.
static const StateField state_fields[] = {
    STATE("step", step),
    STATE("seconds", seconds),
    STATE("time.data_wait", spent.data_wait),
    STATE("time.validation", spent.validation),
    STATE("time.saving", spent.saving),
    STATE("time.communication", spent.communication),
    STATE("validated_step", validated_step),
    STATE("early_stop.best", watched),
    STATE("early_stop.misses", misses),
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
    TALLY(epoch),
    TALLY(interval),
};

static const char *file_in_folder(Pool *pool, const char *folder) {
    static const char *const names[] = {"best.safetensors", "last.safetensors"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *path = pool_format(pool, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", names[i]);
        if (!path || path_exists(path))
            return path;
    }
    refuse("the folder %s holds neither best.safetensors nor last.safetensors", folder);
    return NULL;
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
    checkpoint->fingerprint = strtoull(fingerprint, NULL, 16);
    checkpoint->config = yaml_read((Document){pool, stored->file.path}, config, strlen(config));
    return checkpoint->config &&
           (checkpoint->config->kind == NODE_MAP || refuse("its config is malformed")) &&
           preprocessing_read(pool, preprocessing, &checkpoint->preprocessing);
}

bool checkpoint_open(Pool *pool, Checkpoint *checkpoint, const char *path, bool any_weights) {
    *checkpoint = (Checkpoint){0};
    path = path_is_folder(path) ? file_in_folder(pool, path) : path;
    if (!path || !safetensors_open(&checkpoint->stored, path))
        return false;
    if (read_metadata(pool, checkpoint, any_weights))
        return true;
    error_prepend("cannot use %s: ", path);
    return false;
}

void checkpoint_close(Checkpoint *checkpoint) {
    safetensors_close(&checkpoint->stored);
}

Inheritance checkpoint_inheritance(const Checkpoint *checkpoint, const Node *skip) {
    const Safetensors *stored = &checkpoint->stored;
    const StoredTensor *last = NULL; // our tensors are stored in the order of the layers
    for (const StoredTensor *tensor = stored->tensors; tensor && tensor < stored->tensors + stored->count;
         tensor++)
        if (!starts_with(tensor->name, "state.") && (!last || tensor->offset > last->offset))
            last = tensor;
    Preprocessing kept = checkpoint->preprocessing;
    if (kept.predicts_tokens || (last && weights_skip(skip, last->name))) {
        kept.predicts_tokens = false; // its classes are the vocabulary, which is kept as such
        kept.classes = (Classes){0};
        kept.targets = (Normalisation){0};
    }
    return (Inheritance){stored->file.path != NULL, kept};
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
    for (const StateField *field = state_fields; field < state_fields + COUNT_OF(state_fields); field++) {
        const StoredTensor *tensor = safetensors_find(stored, field->name);
        if (tensor ? strcmp(tensor->dtype, "F64") != 0 || tensor->count != 1 : field == state_fields)
            return refuse("cannot resume from %s: it has no %s", stored->file.path, field->name);
        if (tensor &&
            !input_read(&stored->file, tensor->offset, (char *)progress + field->offset, sizeof(double)))
            return false;
    }
    if (!progress->precision)
        progress->precision = precision_in_config(checkpoint->config);
    return (is_count(progress->step) && progress->precision >= 1 && progress->precision <= PRECISION_AUTO &&
            progress->micro_batch >= 0 && progress->micro_batch <= INT32_MAX &&
            is_count(progress->logs.metrics_bytes) && is_count(progress->logs.tensorboard_bytes)) ||
           refuse("cannot resume from %s: its state is malformed", stored->file.path);
}

// `verdicts` may be NULL.
static json_t *metadata_of(const Dataset *dataset, const char *config, const char *verdicts) {
    Pool pool = {0};
    char version[16], fingerprint[17];
    snprintf(version, sizeof version, "%d", CHECKPOINT_VERSION);
    snprintf(fingerprint, sizeof fingerprint, "%016" PRIx64, dataset->fingerprint);
    // Hugging Face's loaders look for "format".
    json_t *metadata = json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s*}", "format", "pt", "format_version",
                                 version, "trainer", TRAINER_VERSION, "config", config, "preprocessing",
                                 preprocessing_write(&pool, &dataset->preprocessing), "data_fingerprint",
                                 fingerprint, "tuning", verdicts);
    pool_free(&pool);
    return metadata;
}

// The doubles come first, so that every tensor is aligned to its type.
bool checkpoint_save(Engine *engine, const char *path, const char *config, const Progress *progress,
                     bool *diverged) {
    const StateField *end = state_fields + (progress ? COUNT_OF(state_fields) : 0);
    SafetensorsWriter writer;
    bool ok =
        safetensors_create(&writer, metadata_of(engine->dataset, config, progress ? engine->verdicts : NULL));
    for (const StateField *field = state_fields; ok && field < end; field++)
        ok = safetensors_declare(&writer, field->name, sizeof(double), 0, NULL);
    ok = ok && (!progress || carried_declare(engine, &writer)) &&
         weights_declare(engine, &writer, progress != NULL) && safetensors_begin(&writer, path);
    for (const StateField *field = state_fields; ok && field < end; field++)
        ok = safetensors_append(&writer, (const char *)progress + field->offset, sizeof(double));
    return safetensors_finish(&writer, ok && (!progress || carried_write(engine, &writer)) &&
                                           weights_write(engine, &writer, progress != NULL, diverged));
}
