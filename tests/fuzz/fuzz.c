#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/path.h"
#include "core/config/yaml.h"
#include "core/data/schema.h"
#include "core/ops/box.h"
#include "datasets/common/scan.h"
#include "datasets/common/targets.h"
#include "datasets/published/published.h"

static Pool lasting;
static const char *folder;

// The linker puts this in the place of each instruction set's kernels, which no target runs.
const void *const fuzz_no_kernels[] = {NULL};

// With no home for data, prepared copies stay in memory and nothing can be downloaded.
int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count;
    unsetenv("TRAINER_DATA");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    const char *name = pool_format(&lasting, "%s.files", **arguments);
    folder = name ? path_resolve(&lasting, NULL, name) : NULL;
    fuzz_require(folder && folder_create(folder), "a folder for files");
    return 0;
}

// No copy outlasts its input, so the cache need not wait for a new file's time to pass.
int usleep(useconds_t useconds) {
    (void)useconds;
    return 0;
}

// A read takes room for its whole limit. For 64 MB, ASan would need far longer than the input does.
char *read_all_as_usual(Pool *pool, const char *path, int64_t limit,
                        int64_t *bytes) __asm__("__real_file_read_all");
char *read_all_in_little_room(Pool *pool, const char *path, int64_t limit,
                              int64_t *bytes) __asm__("__wrap_file_read_all");

char *read_all_in_little_room(Pool *pool, const char *path, int64_t limit, int64_t *bytes) {
    return read_all_as_usual(pool, path, min64(limit, 1 << 16), bytes);
}

Bytes fuzz_next_part(Bytes *rest) {
    static const char mark[] = "\n--next--\n";
    const uint8_t *end = memmem(rest->data, rest->size, mark, strlen(mark));
    Bytes part = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    size_t taken = part.size + (end ? strlen(mark) : 0);
    *rest = (Bytes){rest->data + taken, rest->size - taken};
    return part;
}

int fuzz_choose(Bytes *rest, int count) {
    if (!rest->size)
        return 0;
    rest->size--;
    return *rest->data++ % count;
}

const char *fuzz_folder(void) {
    return folder;
}

// It is cut after the write, because a file that was emptied first goes to the disk when it is closed.
const char *fuzz_write(Pool *pool, const char *name, Bytes content) {
    const char *path = pool_format(pool, "%s/%s", folder, name);
    int descriptor = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : -1;
    fuzz_require(descriptor >= 0 && file_write(descriptor, path, 0, content.data, (int64_t)content.size) &&
                     ftruncate(descriptor, (off_t)content.size) == 0 && close(descriptor) == 0,
                 "a written file");
    return path;
}

void fuzz_require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "expected %s; the last error is: %s\n", what, error_last()->message);
    abort();
}

bool fuzz_accepted(bool ok) {
    fuzz_require(ok || error_last()->kind == ERROR_INPUT, "success or a refusal");
    *error_last() = (Error){0};
    return ok;
}

bool fuzz_read_config(Pool *pool, Bytes text, Job *job) {
    Node *root = yaml_read((Document){pool, "net.yaml", folder}, (const char *)text.data, text.size);
    if (root && root->kind != NODE_MAP)
        return refuse("not a config");
    return root && job_read(job, &(Invocation){pool, .command = &(Command){"run"}}, root);
}

void fuzz_make_up_data(Job *job) {
    enum { SAMPLES = 37, TIME = 3 };
    static const char *names[] = {UNKNOWN_TOKEN, "a", "b", "c"};
    static const Names words = {names, COUNT_OF(names)};
    const DataType *type = job->data_settings.type;
    const TargetRequests *targets = &job->settings.heads.targets;
    Field input = {.name = SOLE_INPUT, .shape = DIMS(1, 32, 32, 3), .dtype = DTYPE_U8};
    if (type->takes_tokens)
        input = (Field){SOLE_INPUT, DIMS(1, TIME), DTYPE_I32, .longest = type->places == PER_TOKEN ? 0 : TIME,
                        .codec = {CODEC_TOKENIZER, words}};
    else if (type->has_rows)
        input = (Field){SOLE_INPUT,
                        job->data_settings.series.window ? (Shape)DIMS(1, TIME, 8) : (Shape)DIMS(1, 8),
                        DTYPE_F32};
    Dataset *dataset = &job->data.dataset;
    Schema *schema = &dataset->schema;
    *schema = (Schema){.fields = {input}, .inputs = 1, .targets = targets->count};
    for (int i = 0; i < targets->count; i++) {
        Field *target = &schema->fields[1 + i];
        *target = target_field(&targets->items[i], targets->items[i].kind == TARGET_LABELS ? words.count : 1,
                               "data");
        *target = targets->items[i].kind == TARGET_BOXES ? boxes_field(3, "data") : *target;
        target->codec.names = targets->items[i].kind == TARGET_NUMBERS ? (Names){0} : words;
        if (target->dtype == DTYPE_I32 && type->places == PER_PIXEL)
            target->shape = (Shape)DIMS(1, 32, 32);
        if (targets->items[i].kind == TARGET_BOXES)
            *target = (Field){
                .shape = DIMS(1, 2, BOX_VALUES), .dtype = DTYPE_F32, .codec = {CODEC_CATEGORIES, words}};
        *target = type->places == PER_TOKEN ? input : *target;
        target->name = pool_format(job->data.pool, "%s %d", request_name(&targets->items[i]), i);
    }
    Source *source = published_stand_in(job->data.pool, "data", &(SetOutline){*schema, SAMPLES, &words});
    source->is_streamed = dataset->has_streams =
        node_is_word(node_get(job->settings.data, "stateful"), "true");
    dataset->train = dataset->val = (Split){source, SAMPLES};
    dataset->augmentation = job->data_settings.augment;
}

static bool drop_answers(Queries *queries) {
    (void)queries;
    return true;
}

static void predict(const Job *job, const char *path, bool by_line) {
    enum { CAPACITY = 3 };
    const QueryReader *reader = job->data_settings.type->queries;
    Pool *pool = job->data.pool;
    Schema known = job->data.dataset.schema;
    const int64_t values = query_values(&known, known.inputs);
    Queries queries = {.known = &known,
                       .options = job->data_settings.train.options,
                       .state = pool_alloc(pool, 1, reader->state_size),
                       .records = POOL_NEW(pool, float, (values * CAPACITY)),
                       .items = POOL_NEW(pool, Query, CAPACITY),
                       .capacity = CAPACITY,
                       .answer = drop_answers,
                       .threads = 1,
                       .window = job->data_settings.series.window,
                       .history = POOL_NEW(pool, float, values)};
    if (queries.window)
        known.fields->shape = (Shape)DIMS(1, field_width(known.fields));
    InputFile file = {0};
    fuzz_accepted(by_line
                      ? input_open(&file, path) &&
                            queries_read_lines(&queries, &(Lines){file.descriptor, path}, reader->read_line)
                      : reader->read_files(&queries, &path, 1));
    input_close(&file);
    queries_flush(&queries);
    if (reader->close)
        reader->close(queries.state);
}

void fuzz_predict(const Job *job, const char *path) {
    enum { MODEST_SAMPLE = 1 << 16 };
    const DataType *type = job->data_settings.type;
    // The lines of other types are paths.
    if ((type->has_rows || type->takes_tokens) &&
        query_values(&job->data.dataset.schema, job->data.dataset.schema.inputs) <= MODEST_SAMPLE) {
        predict(job, path, false);
        predict(job, path, true);
    }
}

static bool check_piece(void *context, const Piece *piece) {
    const Split *split = context;
    const Field *input = split->source->schema.fields;
    const int64_t values = shape_count(input->shape);
    for (int64_t i = 0; input->dtype == DTYPE_F32 && i < piece->records.end - piece->records.begin; i++)
        fuzz_require(!split_has(split, piece->records.begin + i) ||
                         first_not_finite((const float *)piece->fields[0] + i * values, values) < 0,
                     "finite inputs");
    return true;
}

void fuzz_data(Pool *pool, const char *section, const char *loss, const char *other) {
    const char *text = pool_format(
        pool, "{data: {%s}, loss: %s, model: [dense: {from: columns}], threads: 1}", section, loss);
    Job job = {0};
    fuzz_require(fuzz_read_config(pool, (Bytes){(const uint8_t *)text, strlen(text)}, &job),
                 "a valid config");
    Dataset *dataset = &job.data.dataset;
    if (fuzz_accepted(data_open_for_training(&job.data))) {
        for (Split **split = (Split *[]){&dataset->train, &dataset->val, NULL}; *split; split++)
            fuzz_require(!(*split)->count || scan_source((*split)->source, ALL_FIELDS, check_piece, *split),
                         "samples that can be read");
        const char *saved = schema_write(pool, &dataset->schema);
        dataset->schema = (Schema){0};
        fuzz_require(saved && schema_read(pool, saved, &dataset->schema),
                     "a schema that a checkpoint can keep");
        fuzz_predict(&job, other);
    }
    job_close(&job);
}
