#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cmd/judge/chosen_split.h"
#include "cmd/judge/sample.h"
#include "cmd/predict/drawing.h"
#include "cmd/predict/follower.h"
#include "cmd/predict/masks.h"
#include "cmd/predict/out_folder.h"
#include "cmd/predict/output.h"
#include "cmd/predict/split_queries.h"
#include "cmd/predict/submission.h"
#include "cmd/trained.h"
#include "core/base/path.h"
#include "core/engine/fold.h"
#include "core/engine/predictor.h"
#include "datasets/arrays/npy_queries.h"
#include "datasets/photos/photo_queries.h"
#include "datasets/text/vocabulary.h"

enum { TTA, PROBABILITIES, RAW, LAYER, OUT, MIN_SCORE, FOLLOW, SPLIT, SUBMISSION };

typedef struct {
    Queries queries;
    Job job;
    Checkpoint checkpoint;
    Predictor predictor;
    Follower *follower; // NULL without --follow
    int64_t step;       // of the weights that it gave
    PredictionFormat format;
    Submission submission; // with an id only under --submission
    ChosenSplit chosen;    // with a split only under --split
    Heads heads;           // the model's, also where --layer cuts them off
    NormFolds norms;
    OutFolder out;
    bool reads_lines; // from standard input
    bool is_raw;
    int64_t answered, problems;
    Error first_problem;
} Prediction;

static bool answers_are_finite(const Predictor *predictor, int sample) {
    for (int i = 0; i < answer_count(predictor); i++) {
        const int64_t count = shape_count(predictor->answers[i].shape);
        if (first_not_finite(predictor->answers[i].values + sample * count, count) >= 0)
            return false;
    }
    return true;
}

// A mask or a drawing. Returns its path.
static const char *write_picture(Prediction *prediction, const Query *query, int sample) {
    Queries *queries = &prediction->queries;
    const Answer answer = answer_of(&prediction->predictor, 0, sample);
    const char *path = out_folder_claim(&prediction->out, &queries->pool, query);
    const bool written =
        path && (prediction->format.boxes
                     ? write_drawing(path, query, queries->options, &answer)
                     : write_mask(path, &queries->pool, query, answer.head->field, answer.values));
    return written ? path : NULL;
}

static bool answer_one(Prediction *prediction, Query query, int sample) {
    const PredictionFormat *format = &prediction->format;
    const char *picture = NULL;
    if (!query.problem && !answers_are_finite(&prediction->predictor, sample))
        query.problem = "its values are so large that the model's answer is not finite";
    if (!query.problem && prediction->out.path && !(picture = write_picture(prediction, &query, sample))) {
        if (error_last()->kind != ERROR_INPUT)
            return false;
        query.problem = error_last()->message;
    }
    if (query.problem && !prediction->problems++)
        snprintf(prediction->first_problem.message, sizeof prediction->first_problem.message, "%s",
                 query.problem);
    if (prediction->submission.id)
        return submission_print(stdout, &prediction->submission, &query, sample);
    if (format->boxes && !query.problem)
        return prediction_print_boxes(format, &query, sample, picture);
    return picture ? prediction_print_mask(format, &query, picture)
                   : prediction_print(format, &query, sample);
}

// A file's first batch is either full or the only one, so its size is the one to compile for. A later fold
// may have more samples.
static bool answer(Queries *queries) {
    Prediction *prediction = (Prediction *)queries;
    Predictor *predictor = &prediction->predictor;
    if (!predictor->engine &&
        !predictor_open(predictor, &prediction->job.engine,
                        prediction->chosen.is_out_of_fold ? queries->capacity : queries->count,
                        !prediction->is_raw))
        return false;
    if (prediction->follower && !follower_update(prediction->follower, &prediction->step))
        return false;
    if (prediction->submission.id && !prediction->answered)
        submission_print_header(stdout, &prediction->submission);
    else if (!prediction->reads_lines && !prediction->answered)
        prediction_print_header(&prediction->format);
    prediction->answered += queries->count;
    bool ok = predictor_run(predictor, queries->records, queries->count);
    for (int i = 0; ok && i < queries->count; i++)
        ok = answer_one(prediction, queries->items[i], i);
    return ok && (fflush(stdout) == 0 || fail("cannot write the results to standard output"));
}

static bool has_classes(const Schema *schema) {
    for (int i = 0; i < schema->targets; i++)
        if (field_classes(schema_target(schema, i)).count)
            return true;
    return false;
}

static bool check_flags(const Prediction *prediction, const char *const *flags) {
    const Job *job = &prediction->job;
    const Schema *schema = &job->data.dataset.schema;
    const bool masks = job->data_settings.type->places == PER_PIXEL,
               boxes = field_has_boxes(schema_target(schema, 0));
    if (prediction->is_raw && (flags[TTA] || flags[PROBABILITIES] || flags[OUT] || flags[MIN_SCORE]))
        return refuse("%s gives values as the model made them, so it cannot go with %s",
                      flags[LAYER] ? "--layer" : "--raw",
                      flags[TTA]         ? "--tta"
                      : flags[OUT]       ? "--out"
                      : flags[MIN_SCORE] ? "--min-score"
                                         : "--probabilities");
    if (flags[PROBABILITIES] && (masks || boxes || !has_classes(schema)))
        return refuse("--probabilities: this model predicts %s, not classes", masks   ? "masks"
                                                                              : boxes ? "boxes"
                                                                                      : "numbers");
    if (flags[SPLIT] && schema_predicts_next(schema))
        return refuse(
            "--split answers samples, but a language model has one long text; 'trainer eval' scores it");
    if (flags[LAYER] && prediction->checkpoint.folds)
        return refuse("--layer: each fold has its own layers, so name one, such as %s/fold-1",
                      prediction->checkpoint.path);
    if (flags[MIN_SCORE] && !boxes)
        return refuse("--min-score is for a model that finds boxes");
    return prediction->is_raw || boxes || masks == (flags[OUT] != NULL) ||
           refuse(masks ? "this model predicts masks, which need a folder: add --out DIR"
                        : "--out is for masks and boxes; this model's answers go to standard output");
}

static bool end_in_detections(Network *network, const char *min_score) {
    Graph *graph = &network->model.graph;
    double least = USUAL_MIN_SCORE;
    if (!flag_read_number("--min-score", min_score, (FlagRange){.most = 1}, &least))
        return false;
    graph->outputs[0] = network_detect(network, graph, graph->outputs[0], least);
    return graph->outputs[0] != NULL;
}

static bool load_model(Prediction *prediction, const Invocation *invocation) {
    const char *const *flags = invocation->flags;
    Job *job = &prediction->job;
    job->engine.predicts = true;
    prediction->is_raw = flags[RAW] || flags[LAYER];
    if (!trained_open(job, &prediction->checkpoint, invocation, flags[TTA]) ||
        !check_flags(prediction, flags))
        return false;
    prediction->submission = (Submission){&prediction->predictor, .of_probabilities = flags[PROBABILITIES]};
    if ((flags[SUBMISSION] && !submission_begin(&prediction->submission, job)) ||
        (flags[SPLIT] &&
         !split_choose(&prediction->chosen, job, &prediction->checkpoint, invocation, flags[SPLIT])))
        return false;
    const bool finds_boxes =
        field_has_boxes(schema_target(&job->data.dataset.schema, 0)) && !prediction->is_raw;
    prediction->out = (OutFolder){
        .path = flags[OUT], .noun = finds_boxes ? "drawing" : "mask", .data = job->data_settings.node};
    if ((flags[OUT] && !folder_create(flags[OUT])) || !job_build(job))
        return false;
    prediction->heads = job->engine.network.heads;
    if (flags[LAYER] && !network_cut_at(&job->engine.network, flags[LAYER])) {
        error_prepend("--layer: ");
        return false;
    }
    if (finds_boxes && !end_in_detections(&job->engine.network, flags[MIN_SCORE]))
        return false;
    if (prediction->chosen.is_out_of_fold)
        return trained_place(job, false) && fold_model(&job->engine, &prediction->norms);
    if (!flags[FOLLOW])
        return trained_load_for_answers(job, &prediction->checkpoint, prediction->reads_lines);
    prediction->follower = trained_place(job, true) ? follower_start(job, &prediction->checkpoint) : NULL;
    checkpoint_close(&prediction->checkpoint); // or its space on the disk would outlast its name
    return prediction->follower != NULL;
}

// Any model that was trained on bytes with one or three channels can take photos as well as arrays.
static const QueryReader *choose_reader(const Prediction *prediction, const char *first_input) {
    const Schema *known = &prediction->checkpoint.schema;
    const Field *input = known->fields;
    const QueryReader *own = prediction->job.data_settings.type->queries;
    const bool takes_photos = known->inputs == 1 && input->shape.rank == 4 && input->dtype == DTYPE_U8 &&
                              (field_width(input) == 1 || field_width(input) == 3);
    if (!takes_photos || (own && prediction->reads_lines) || prediction->out.path ||
        field_has_boxes(schema_target(&prediction->job.data.dataset.schema, 0)))
        return own;
    return fnmatch("?*.np[yz]", first_input, FNM_CASEFOLD) == 0 ? &array_queries : &photo_queries;
}

// A window does not reach from one file into the next.
static bool read_files(Queries *queries, const QueryReader *reader, const char *const *paths, int count) {
    for (int i = 0; queries->window && i < count; i++) {
        queries->held = 0;
        if (!reader->read_files(queries, paths + i, 1))
            return false;
    }
    return queries->window || reader->read_files(queries, paths, count);
}

// Memory that is enough for one line must not run out when many come, or long texts. So this errs on the
// safe side: all of a sample's activations at once, and three times as much for workspaces and the feed.
static int64_t lines_that_fit(const Engine *engine) {
    const Graph *graph = &engine->network.model.graph;
    int64_t bytes = 1;
    for (int id = 0; id < graph->tensor_count; id++)
        bytes += graph->tensors[id]->storage == STORAGE_ARENA ? tensor_bytes(graph->tensors[id]) : 0;
    return max64(1, (engine_budget(engine) - engine_bytes(engine)) / (4 * bytes));
}

static int batch_capacity(const Prediction *prediction) {
    enum { USUAL_BATCH = 256 };
    const Job *job = &prediction->job;
    const int64_t wanted = job->settings.micro_batch
                               ? job->settings.micro_batch
                               : min64(USUAL_BATCH, model_modest_pass(&job->engine.network.model));
    return (int)(prediction->reads_lines ? min64(wanted, lines_that_fit(&job->engine)) : wanted);
}

static bool open_queries(Prediction *prediction, Pool *pool, const QueryReader *reader) {
    const Job *job = &prediction->job;
    const int window = prediction->chosen.split ? 0 : job->data_settings.series.window;
    Schema *known = pool_copy(pool, &job->data.dataset.schema, sizeof *known);
    if (!known)
        return false;
    const int64_t values = query_values(known, known->inputs);
    if (window)
        known->fields->shape = (Shape)DIMS(1, field_width(known->fields));
    const bool is_own = reader == job->data_settings.type->queries;
    Queries *queries = &prediction->queries;
    *queries = (Queries){.known = known,
                         .options = is_own ? job->data_settings.train.options : NULL,
                         .state = pool_alloc(pool, 1, reader->state_size),
                         .capacity = batch_capacity(prediction),
                         .answer = answer,
                         .archive_inputs = node_get(job->data_settings.node, "inputs"),
                         .threads = job->data.threads,
                         .locates = job->data_settings.type->places == PER_PIXEL ||
                                    job->data_settings.type->places == PER_BOX,
                         .series = window ? &job->data_settings.series : NULL,
                         .window = window,
                         .history = POOL_NEW(pool, float, window ? values : 0)};
    Node *encoding = node_get(job->data_settings.node, "encoding");
    if (encoding && !read_encoding(NULL, encoding, &queries->encoding))
        return false;
    queries->records = POOL_NEW(pool, float, values * queries->capacity);
    queries->items = POOL_NEW(pool, Query, queries->capacity);
    return queries->state && queries->records && queries->items && queries->history;
}

static bool read_lines(Prediction *prediction, const QueryReader *reader) {
    static char whole_batch[64 << 10]; // so that the one who asked is woken once
    setvbuf(stdout, whole_batch, _IOFBF, sizeof whole_batch);
    Queries *queries = &prediction->queries;
    if (!predictor_open(&prediction->predictor, &prediction->job.engine, queries->capacity,
                        !prediction->is_raw))
        return false;
    prediction->predictor.shrinks = true;
    return queries_read_lines(queries, &(Lines){STDIN_FILENO, "standard input"}, reader->read_line);
}

static bool read_split(Prediction *prediction) {
    Job *job = &prediction->job;
    if (!prediction->chosen.is_out_of_fold)
        return queries_read_split(&prediction->queries, prediction->chosen.split, &prediction->heads);
    for (int fold = 0; fold < prediction->checkpoint.folds; fold++) {
        const Split *held_out = data_fold(&job->data, fold);
        if (!held_out || !weights_load(&job->engine, checkpoint_file(&prediction->checkpoint, fold), NULL) ||
            !fold_weights(&job->engine, &prediction->norms) ||
            !queries_read_split(&prediction->queries, held_out, &prediction->heads))
            return false;
    }
    return true;
}

static bool answer_all(Prediction *prediction, const Invocation *invocation) {
    const QueryReader *reader =
        choose_reader(prediction, prediction->chosen.split ? "" : invocation->operands[1]);
    Queries *queries = &prediction->queries;
    const bool boxes = network_finds_boxes(&prediction->job.engine.network) && !prediction->is_raw;
    prediction->format = (PredictionFormat){.out = stdout,
                                            .predictor = &prediction->predictor,
                                            .json = invocation->json,
                                            .all_probabilities = invocation->flags[PROBABILITIES],
                                            .masks = prediction->out.path && !boxes,
                                            .boxes = boxes,
                                            .line_by_line = prediction->reads_lines,
                                            .judged = prediction->chosen.split ? &prediction->heads : NULL,
                                            .step = prediction->follower ? &prediction->step : NULL};
    if (!open_queries(prediction, invocation->pool, reader))
        return false;
    bool ok = prediction->chosen.split ? read_split(prediction)
              : prediction->reads_lines
                  ? read_lines(prediction, reader)
                  : read_files(queries, reader, invocation->operands + 1, invocation->operand_count - 1);
    Error cause = *error_last();
    bool flushed =
        (ok || cause.kind == ERROR_INPUT) && queries_flush(queries); // what came before an error is answered
    if (!ok)
        *error_last() = cause;
    pool_free(&queries->pool);
    if (reader->close)
        reader->close(queries->state);
    return ok && flushed;
}

static bool check_outcome(const Prediction *prediction, const char *first_input) {
    if (prediction->reads_lines)
        return true;
    const Schema *known = &prediction->checkpoint.schema;
    if (prediction->answered > 1 && !prediction->chosen.split && schema_tokens(known) >= 0)
        note_unknown("these", unknown_share(prediction->queries.tokens),
                     known->fields[schema_tokens(known)].codec.tokens);
    if (!prediction->answered)
        return refuse(prediction->queries.total ? "%s has too few rows to fill one window"
                                                : "%s holds no samples",
                      first_input);
    return !prediction->problems ||
           refuse("%s of %s inputs could not be answered; the first: %s",
                  format_count(prediction->problems).text, format_count(prediction->answered).text,
                  prediction->first_problem.message);
}

static bool check_arguments(const Invocation *invocation, bool reads_lines) {
    const char *const *flags = invocation->flags;
    if (!flags[SPLIT] == (invocation->operand_count == 1))
        return refuse(flags[SPLIT]
                          ? "--split answers the run's own samples, so it takes no INPUT"
                          : "an argument is missing; usage: trainer predict CHECKPOINT INPUT..., or --split "
                            "val for the run's own samples (--help says more)");
    if (reads_lines && invocation->operand_count > 2)
        return refuse(
            "'-' reads standard input, and cannot be mixed with files; for a file called '-', write ./-");
    if (flags[FOLLOW] && !reads_lines)
        return refuse(
            "--follow takes up new weights between the lines of standard input, so INPUT must be '-'");
    return !flags[SUBMISSION] || !(invocation->json || flags[RAW] || flags[LAYER] || reads_lines) ||
           refuse("--submission writes a whole CSV file of answers, so it cannot go with %s",
                  invocation->json ? "--json"
                  : flags[RAW]     ? "--raw"
                  : flags[LAYER]   ? "--layer"
                                   : "'-'");
}

static bool predict(Invocation *invocation) {
    Prediction prediction = {0};
    for (int i = 1; i < invocation->operand_count; i++)
        prediction.reads_lines |= strcmp(invocation->operands[i], "-") == 0;
    if (!check_arguments(invocation, prediction.reads_lines))
        return false;
    invocation->also_heeds = invocation->flags[SPLIT] ? SPLIT_KEYS SAMPLE_KEYS : NULL;
    if (invocation->flags[FOLLOW] &&
        !follower_await(invocation->pool, invocation->operands[0], invocation->operands))
        return false;
    if (!invocation->operands[0]) // nobody is left to ask
        return true;
    bool ok = load_model(&prediction, invocation) && answer_all(&prediction, invocation) &&
              check_outcome(&prediction, invocation->operands[1]);
    pool_free(&prediction.out.pool);
    follower_stop(prediction.follower);
    predictor_close(&prediction.predictor);
    checkpoint_close(&prediction.checkpoint);
    job_close(&prediction.job);
    return ok;
}

const Command predict_command = {
    .name = "predict",
    .operands = "CHECKPOINT INPUT...",
    .summary = "answer new samples with a trained model",
    .fewest_operands = 1,
    .most_operands = INT_MAX,
    .flags = {[TTA] = {"--tta", NULL,
                       "average over each image, its mirror and, if training shifted or cropped, such views"},
              [PROBABILITIES] = {"--probabilities", NULL, "print the probability of every class"},
              [RAW] = {"--raw", NULL, "print the outputs as the model made them, such as logits"},
              [LAYER] = {"--layer", "NAME", "print the values of a layer, or of a result that `as` named"},
              [OUT] = {"--out", "DIR", "where masks are written, or photos with their boxes drawn in"},
              [MIN_SCORE] = {"--min-score", "P", "the least score of a box that is printed; 0.25 by default"},
              [FOLLOW] = {"--follow", NULL, "with '-', take up each newer last checkpoint of the run"},
              [SPLIT] = {"--split", "train|val|test",
                         "in place of INPUT: the run's own samples, each with its truth"},
              [SUBMISSION] = {"--submission", NULL,
                              "print only the id and the target, under the table's names for them"}},
    .details =
        "Prints a CSV row for each sample of each INPUT: a table, a photo, a folder of photos or an array.\n"
        "INPUT '-' answers each line of standard input at once: a table's row (after its header), the path\n"
        "of a photo, a text, or an array's numbers with commas between them. Lines that are already waiting\n"
        "are answered as one batch.\n"
        "A model with several arrays as inputs takes an .npz, or a .npy file for each in turn.\n"
        "A segmentation model writes a PNG mask for each photo to --out, at the photo's own size.\n"
        "A detector prints a row for each box, in the photo's own pixels.",
    .heeds = MACHINE_KEYS "data.size " ANSWER_KEYS,
    .run = predict,
};
