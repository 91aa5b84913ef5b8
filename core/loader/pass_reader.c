#include "core/loader/pass_reader.h"

#include <string.h>

#include "core/base/random.h"
#include "core/loader/padding.h"

// Mixed classes are fractions, of which each sample counts as one whatever their weights are.
static bool divisors_vary(const LoaderJob *job) {
    bool vary = false;
    for (int i = 0; job->heads && i < job->heads->count; i++)
        vary |= job->heads->items[i].divisor_varies || job->schema->has_weight;
    return vary && (!job_mixes(job) || field_has_places(schema_target(job->schema, 0)));
}

bool pass_reader_open(Pool *pool, PassReader *reader, const LoaderJob *job) {
    const Batching *batching = &job->batching;
    const int largest = batching_largest_pass(batching),
              streams = batching->has_streams ? batching->batch_size : 0,
              threads = job->split->is_cropped || job->loads_on_demand ? (int)max64(job->threads, 1) : 1;
    *reader = (PassReader){.job = job,
                           .layout = loader_layout(job),
                           .step = job->steps.begin,
                           .divisors_vary = divisors_vary(job)};
    if (job->augmentation && (!(reader->records = POOL_NEW(pool, int64_t, largest + 1)) ||
                              !augmenter_open(pool, &reader->augmenter, job)))
        return false;
    if (reader->divisors_vary && (batching->ranks > 1 || largest < batching_samples(batching, 0))) {
        reader->ahead_memory = POOL_NEW(pool, char, reader->layout.bytes);
        if (!reader->ahead_memory || !reader_open(pool, &reader->ahead, job->split, job->shuffle, streams, 1))
            return false;
    }
    return reader_open(pool, &reader->reader, job->split, job->shuffle, streams, threads);
}

// Each sample is mixed with the next of the whole batch, and the last with the first. So the one after a
// pass's own may belong to another pass or rank, and is read here as well.
static bool read_partner(PassReader *reader, Reader *from, const ReadPass *pass, void *const *to) {
    const int place = pass_step_values(pass)->first_sample + pass->samples;
    int64_t *record = &reader->records[pass->samples];
    *record = reader->first_record;
    return (place == pass->batch_samples || reader_peek(from, record)) &&
           reader_read(from, *record, to, pass->samples);
}

// `memory` starts with its StepValues.
static bool read_samples(PassReader *reader, Reader *from, int count, char *memory) {
    const LoaderJob *job = reader->job;
    const ReadPass pass = {.memory = memory,
                           .samples = count,
                           .records = reader->records,
                           .batch_samples = batching_samples(&job->batching, reader->step),
                           .epoch = reader->step / batching_steps(&job->batching),
                           .order_key = from->key,
                           .has_inputs = from != &reader->ahead};
    void *to[MOST_FIELDS];
    for (int i = 0; i < schema_count(job->schema); i++) {
        const bool is_left = i < job->schema->inputs && (!pass.has_inputs || reader->layout.window_bytes);
        to[i] = is_left ? NULL : memory + reader->layout.fields[i];
    }
    if (!reader_take(from, count, to, reader->records))
        return false;
    if (!job->augmentation || !count)
        return true;
    return (!job_mixes(job) || read_partner(reader, from, &pass, to)) &&
           augment_pass(&reader->augmenter, &pass);
}

static void add_divisors(PassReader *reader, const char *memory, int samples) {
    const Schema *schema = reader->job->schema;
    const Heads *heads = reader->job->heads;
    const float *weights =
        schema->has_weight ? (const void *)(memory + reader->layout.fields[schema_weight(schema)]) : NULL;
    for (int index = 0; index < heads->count; index++) {
        const Head *head = &heads->items[index];
        const int64_t size = field_bytes(schema_target(schema, head->target));
        const char *targets = memory + reader->layout.fields[schema->inputs + head->target];
        for (int i = 0; i < samples; i++)
            reader->divisors[index] +=
                (weights ? weights[i] : 1) * head_type(head)->divisor(head, targets + i * size);
    }
}

static bool find_divisors_ahead(PassReader *reader, StepValues values, int samples) {
    const int largest = batching_largest_pass(&reader->job->batching);
    for (values.first_sample = 0; values.first_sample < samples; values.first_sample += largest) {
        int count = (int)min64(largest, samples - values.first_sample);
        memcpy(reader->ahead_memory, &values, sizeof values);
        if (!read_samples(reader, &reader->ahead, count, reader->ahead_memory))
            return false;
        add_divisors(reader, reader->ahead_memory, count);
    }
    return true;
}

static bool begin_step(PassReader *reader, const StepValues *values, int samples) {
    const LoaderJob *job = reader->job;
    const int64_t per_epoch = batching_steps(&job->batching),
                  position = reader->step % per_epoch * job->batching.batch_size;
    if (position == 0 || reader->step == job->steps.begin) {
        uint64_t key = random_key(job->seed, RANDOM_SHUFFLE, (uint64_t)(reader->step / per_epoch));
        if (!reader_seek(&reader->reader, key, position) ||
            (reader->ahead_memory && !reader_seek(&reader->ahead, key, position)))
            return false;
    }
    if (job_mixes(job) && !reader_peek(&reader->reader, &reader->first_record))
        return false;
    for (int i = 0; job->heads && i < job->heads->count; i++)
        reader->divisors[i] = reader->divisors_vary ? 0 : samples;
    return !reader->ahead_memory || find_divisors_ahead(reader, *values, samples);
}

// Every rank follows the same order, and passes over the others' shares.
bool pass_reader_next(PassReader *reader, char *memory) {
    const LoaderJob *job = reader->job;
    const Batching *batching = &job->batching;
    const int samples = batching_samples(batching, reader->step);
    const Range own = batching_share(batching, samples, batching->rank);
    const int passes = batching_passes(batching, (int)(own.end - own.begin));
    const Range part = even_share(own.end - own.begin, passes, reader->pass);
    const int count = (int)(part.end - part.begin);
    StepValues *values = (void *)memory;
    *values = (StepValues){.random_key = random_key(job->seed, RANDOM_STEP, (uint64_t)reader->step),
                           .first_sample = (int32_t)(own.begin + part.begin),
                           .continues = batching->has_streams && reader->step % batching_steps(batching) > 0};
    if (job->schedule)
        schedule_step(job->schedule, reader->step, values);
    if (reader->pass == 0 && !begin_step(reader, values, samples))
        return false;
    if (reader->pass == 0 && own.begin && !reader_skip(&reader->reader, own.begin))
        return false;
    if (!read_samples(reader, &reader->reader, count, memory))
        return false;
    if (reader->divisors_vary && !reader->ahead_memory)
        add_divisors(reader, memory, count);
    for (int i = 0; job->heads && i < job->heads->count; i++)
        values->loss_weights[i] =
            reader->divisors[i] > 0 ? (float)(job->heads->items[i].weight / reader->divisors[i]) : 0;
    if (schema_longest(job->schema) && count)
        values->time = pack_sequences(job->schema, &reader->layout, count, memory);
    reader->pass = (reader->pass + 1) % passes;
    reader->step += reader->pass == 0;
    return reader->pass > 0 || own.end == samples || reader_skip(&reader->reader, samples - own.end);
}
