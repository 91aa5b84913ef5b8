#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cmd/predict_masks.h"
#include "cmd/predict_output.h"
#include "cmd/trained.h"
#include "core/base/path.h"
#include "core/train/predictor.h"
#include "datasets/npy_queries.h"
#include "datasets/photos/photo_queries.h"

enum { TTA, PROBABILITIES, OUT };

typedef struct {
    Queries queries;
    Job job;
    Checkpoint checkpoint;
    Predictor predictor;
    PredictionFormat format;
    MaskWriter masks;
    bool streams; // from standard input
    int64_t answered, problems;
    Error first_problem;
} Prediction;

// The first batch is either full or the only one, so its size is the one to compile for.
static bool answer(Queries *queries) {
    Prediction *prediction = (Prediction *)queries;
    Predictor *predictor = &prediction->predictor;
    if (!predictor->engine && !predictor_open(predictor, &prediction->job.engine, queries->count))
        return false;
    if (!prediction->streams && !prediction->answered)
        prediction_print_header(&prediction->format);
    prediction->answered += queries->count;
    bool ok = predictor_run(predictor, queries->inputs, queries->count);
    for (int64_t i = 0; ok && i < queries->count; i++) {
        Query query = queries->items[i];
        const float *values = predictor->answers + i * predictor->answer_values;
        const char *mask = NULL;
        if (!query.problem && first_not_finite(values, predictor->answer_values) >= 0)
            query.problem = "its values are so large that the model's answer is not finite";
        if (!query.problem && queries->wants_masks &&
            !(mask = mask_writer_add(&prediction->masks, &queries->pool, &query, values))) {
            if (error_last()->kind != ERROR_INPUT)
                return false;
            query.problem = error_last()->message;
        }
        if (query.problem && !prediction->problems++)
            snprintf(prediction->first_problem.message, sizeof prediction->first_problem.message, "%s",
                     query.problem);
        ok = mask ? prediction_print_mask(&prediction->format, &query, mask)
                  : prediction_print(&prediction->format, &query, values);
    }
    return ok && (fflush(stdout) == 0 || fail("cannot write the results to standard output"));
}

static bool load_model(Prediction *prediction, const Invocation *invocation) {
    Job *job = &prediction->job;
    job->engine.predicts = true;
    if (!trained_open(job, &prediction->checkpoint, invocation, invocation->flags[TTA]))
        return false;
    bool masks = job->settings.task == TASK_PIXELS;
    if (invocation->flags[PROBABILITIES] && (job->data.regression || masks))
        return refuse("--probabilities: this model predicts %s, not classes", masks ? "masks" : "numbers");
    if (masks != (invocation->flags[OUT] != NULL))
        return refuse(masks ? "this model predicts masks, which need a folder: add --out DIR"
                            : "--out is for masks; this model's answers go to standard output");
    prediction->masks =
        (MaskWriter){invocation->flags[OUT], &prediction->checkpoint.preprocessing, job->data_settings.node};
    return (!masks || folder_create(invocation->flags[OUT])) &&
           trained_load_for_answers(job, &prediction->checkpoint, prediction->streams);
}

// Any model that was trained on bytes with one or three channels can take photos as well as arrays.
static const Asker *choose_asker(const Prediction *prediction, const char *first_input) {
    const Preprocessing *known = &prediction->checkpoint.preprocessing;
    const Asker *own = prediction->job.data_settings.type->asker;
    int channels = known->shape.dims[known->shape.rank - 1];
    if (known->shape.rank != 4 || !known->from_bytes || (channels != 1 && channels != 3) ||
        (own && prediction->streams) || prediction->masks.folder)
        return own;
    return strlen(first_input) > 4 && strcasecmp(first_input + strlen(first_input) - 4, ".npy") == 0
               ? &array_asker
               : &photo_asker;
}

// A window does not reach from one file into the next.
static bool read_files(Queries *queries, const Asker *asker, const char *const *paths, int count) {
    for (int i = 0; queries->window && i < count; i++) {
        queries->held = 0;
        if (!asker->read_files(queries, paths + i, 1))
            return false;
    }
    return queries->window || asker->read_files(queries, paths, count);
}

static bool ask(Prediction *prediction, const Invocation *invocation) {
    enum { USUAL_BATCH = 256 };
    const Settings *settings = &prediction->job.settings;
    const Preprocessing *known = &prediction->checkpoint.preprocessing;
    const Asker *asker = choose_asker(prediction, invocation->operands[1]);
    Queries *queries = &prediction->queries;
    int batch = settings->micro_batch
                    ? settings->micro_batch
                    : (int)min64(USUAL_BATCH, model_modest_pass(&prediction->job.engine.model));
    *queries = (Queries){known,
                         prediction->job.data_settings.train.options,
                         pool_alloc(invocation->pool, 1, asker->state_size),
                         .capacity = prediction->streams ? 1 : batch,
                         .answer = answer,
                         .threads = prediction->job.data.threads,
                         .wants_masks = prediction->masks.folder != NULL};
    queries->inputs = POOL_NEW(invocation->pool, float, shape_count(known->shape) * queries->capacity);
    queries->items = POOL_NEW(invocation->pool, Query, queries->capacity);
    prediction->format = (PredictionFormat){stdout,
                                            known,
                                            invocation->json,
                                            invocation->flags[PROBABILITIES],
                                            queries->wants_masks,
                                            prediction->streams};
    Preprocessing of_row = *known;
    queries->window = prediction->job.data_settings.series.window;
    queries->history = POOL_NEW(invocation->pool, float, queries->window ? shape_count(known->shape) : 0);
    of_row.shape = queries->window ? (Shape)DIMS(1, known->shape.dims[2]) : known->shape;
    queries->known = pool_copy(invocation->pool, &of_row, sizeof of_row);
    if (!queries->state || !queries->inputs || !queries->items || !queries->history || !queries->known)
        return false;
    bool ok =
        prediction->streams
            ? predictor_open(&prediction->predictor, &prediction->job.engine, 1) &&
                  queries_read_lines(queries, &(Lines){STDIN_FILENO, "standard input"}, asker->read_line)
            : read_files(queries, asker, invocation->operands + 1, invocation->operand_count - 1);
    Error cause = *error_last();
    bool flushed =
        (ok || cause.kind == ERROR_INPUT) && queries_flush(queries); // what came before an error is answered
    if (!ok)
        *error_last() = cause;
    pool_free(&queries->pool);
    if (asker->close)
        asker->close(queries->state);
    return ok && flushed;
}

static bool check_outcome(const Prediction *prediction, const char *first_input) {
    if (prediction->streams)
        return true;
    if (!prediction->answered)
        return refuse(prediction->queries.total ? "%s has too few rows to fill one window"
                                                : "%s holds no samples",
                      first_input);
    return !prediction->problems ||
           refuse("%s of %s inputs could not be answered; the first: %s",
                  format_count(prediction->problems).text, format_count(prediction->answered).text,
                  prediction->first_problem.message);
}

static bool predict(Invocation *invocation) {
    Prediction prediction = {0};
    for (int i = 1; i < invocation->operand_count; i++)
        prediction.streams |= strcmp(invocation->operands[i], "-") == 0;
    if (prediction.streams && invocation->operand_count > 2)
        return refuse(
            "'-' reads standard input, and cannot be mixed with files; for a file called '-', write ./-");
    bool ok = load_model(&prediction, invocation) && ask(&prediction, invocation) &&
              check_outcome(&prediction, invocation->operands[1]);
    pool_free(&prediction.masks.pool);
    predictor_close(&prediction.predictor);
    checkpoint_close(&prediction.checkpoint);
    job_close(&prediction.job);
    return ok;
}

const Command predict_command = {
    .name = "predict",
    .operands = "CHECKPOINT INPUT...",
    .summary = "answer new samples with a trained model",
    .fewest_operands = 2,
    .most_operands = INT_MAX,
    .flags = {[TTA] = {"--tta", NULL,
                       "average over each image, its mirror and, if training shifted or cropped, such views"},
              [PROBABILITIES] = {"--probabilities", NULL, "print the probability of every class"},
              [OUT] = {"--out", "DIR", "where a segmentation model writes its masks"}},
    .details =
        "Prints a CSV row for each sample of each INPUT: a table, a photo, a folder of photos or an array.\n"
        "INPUT '-' answers each line of standard input at once: a table's row (after its header), the path\n"
        "of a photo, a text, or an array's numbers with commas between them.\n"
        "A segmentation model writes a PNG mask for each photo to --out, at the photo's own size.",
    .heeds = MODEL_KEYS MACHINE_KEYS FILE_KEYS "data.augment data.window data.tokens",
    .run = predict,
};
