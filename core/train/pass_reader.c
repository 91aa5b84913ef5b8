#include "core/train/pass_reader.h"

#include <string.h>

#include "core/train/masks.h"
#include "core/train/padding.h"

static bool moves_masks(const LoaderJob *job) {
    const SampleFormat *format = &job->split->source->format;
    return job->augmentation && format->labels && format->shape.rank == 4;
}

bool pass_reader_open(Pool *pool, PassReader *reader, const LoaderJob *job) {
    const Batching *batching = &job->batching;
    const SampleFormat *format = &job->split->source->format;
    const int largest = batching_largest_pass(batching),
              streams = batching->has_streams ? batching->batch_size : 0;
    *reader = (PassReader){job, loader_layout(job), .step = job->steps.begin};
    bool counts_ahead =
        job->schedule && format->labels && (batching->ranks > 1 || largest < batching_samples(batching, 0));
    bool ok = (!job->augmentation || job->augmentation->flip != FLIP_ALTERNATE ||
               (reader->records = POOL_NEW(pool, int64_t, largest))) &&
              (!moves_masks(job) || (reader->spare_mask = POOL_NEW(pool, int32_t, format->labels))) &&
              (!counts_ahead || ((reader->counted = POOL_NEW(pool, char, reader->layout.bytes)) &&
                                 reader_open(pool, &reader->counter, job->split, job->shuffle, streams))) &&
              reader_open(pool, &reader->reader, job->split, job->shuffle, streams);
    reader->reader.threads = job->split->source->read_variant ? job->threads : 1;
    return ok;
}

// `memory` starts with its StepValues.
static bool read_samples(PassReader *reader, Reader *from, int count, char *memory) {
    const LoaderJob *job = reader->job;
    const int64_t epoch = reader->step / batching_steps(&job->batching);
    if (!reader_take(from, count, from == &reader->counter ? NULL : memory + reader->layout.inputs,
                     memory + reader->layout.targets, reader->records))
        return false;
    for (int i = 0; reader->records && i < count; i++)
        memory[reader->layout.flips + i] =
            (char)((random_key(job->seed, RANDOM_FIRST_FLIP, (uint64_t)reader->records[i]) +
                    (uint64_t)epoch) &
                   1);
    if (reader->spare_mask)
        move_masks(&job->split->source->format, job->augmentation, reader->layout, count, memory,
                   reader->spare_mask);
    return true;
}

static int64_t labels_in(const PassReader *reader, const char *memory, int samples) {
    return count_labels((const void *)(memory + reader->layout.targets),
                        (int64_t)samples * reader->job->split->source->format.labels);
}

static bool count_batch_labels(PassReader *reader, StepValues values, int samples) {
    const int largest = batching_largest_pass(&reader->job->batching);
    reader->batch_labels = 0;
    for (values.first_sample = 0; values.first_sample < samples; values.first_sample += largest) {
        int count = (int)min64(largest, samples - values.first_sample);
        memcpy(reader->counted, &values, sizeof values);
        if (!read_samples(reader, &reader->counter, count, reader->counted))
            return false;
        reader->batch_labels += labels_in(reader, reader->counted, count);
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
            (reader->counted && !reader_seek(&reader->counter, key, position)))
            return false;
    }
    return !reader->counted || count_batch_labels(reader, *values, samples);
}

// Every rank follows the same order, and passes over the others' shares.
bool pass_reader_next(PassReader *reader, char *memory) {
    const LoaderJob *job = reader->job;
    const Batching *batching = &job->batching;
    const SampleFormat *format = &job->split->source->format;
    const int samples = batching_samples(batching, reader->step);
    const Range own = batching_share(batching, samples, batching->rank);
    const int passes = batching_passes(batching, (int)(own.end - own.begin));
    const Range part = even_share(own.end - own.begin, passes, reader->pass);
    const int count = (int)(part.end - part.begin);
    StepValues *values = (void *)memory;
    *values = (StepValues){random_key(job->seed, RANDOM_STEP, (uint64_t)reader->step),
                           (int32_t)(own.begin + part.begin), 1 / (float)samples,
                           .continues = batching->has_streams && reader->step % batching_steps(batching) > 0};
    if (job->schedule)
        schedule_step(job->schedule, reader->step, values);
    if ((reader->pass == 0 &&
         !(begin_step(reader, values, samples) && (!own.begin || reader_skip(&reader->reader, own.begin)))) ||
        !read_samples(reader, &reader->reader, count, memory))
        return false;
    if (format->labels && job->schedule)
        values->sample_weight =
            1 / (float)max64(1, reader->counted ? reader->batch_labels : labels_in(reader, memory, count));
    if (format->longest && count)
        values->time = pack_sequences(format, reader->layout, count, memory);
    reader->pass = (reader->pass + 1) % passes;
    reader->step += reader->pass == 0;
    return reader->pass > 0 || own.end == samples || reader_skip(&reader->reader, samples - own.end);
}
