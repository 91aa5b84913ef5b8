#include "core/loader/augmenter.h"

#include <string.h>

#include "core/base/random.h"
#include "core/loader/draws.h"
#include "core/loader/target_moves.h"

bool augmenter_open(Pool *pool, Augmenter *augmenter, const LoaderJob *job) {
    const Field *target = schema_target(job->schema, 0);
    const PassLayout layout = loader_layout(job);
    const int count = layout.window_bytes || field_has_places(target) ? (int)max64(job->threads, 1) : 1;
    *augmenter = (Augmenter){job, layout, POOL_NEW(pool, AugmentWorker, count), count};
    for (int i = 0; augmenter->workers && field_has_places(target) && i < count; i++)
        if (!(augmenter->workers[i].spare_mask = POOL_NEW(pool, int32_t, shape_count(target->shape))))
            return false;
    return augmenter->workers != NULL;
}

// The item at `index` of a list in the pass; NULL where the layout has no such list.
static void *item_at(const ReadPass *pass, int64_t offset, int64_t index, int64_t item_bytes) {
    return offset ? pass->memory + offset + index * item_bytes : NULL;
}

static void *field_at(const Augmenter *augmenter, const ReadPass *pass, int field, int sample) {
    return item_at(pass, augmenter->layout.fields[field], sample,
                   field_bytes(&augmenter->job->schema->fields[field]));
}

// [H, W]
static const int *size_of(const Field *image) {
    return image->shape.dims + 1;
}

// For a place in the whole batch, so that neither passes nor ranks change it. Dropout has the step's other
// keys.
static uint64_t key_of_place(const ReadPass *pass, int64_t place) {
    return random_bits(random_bits(pass_step_values(pass)->random_key, 0), (uint64_t)place);
}

// Reads just the pixels that the crop needs. A read takes as many whole rows as there is room for, which are
// then moved together, because a call for each row would cost several times as much.
static bool read_window(WholeImage whole, const Field *image, Crop *crop, char *window, int64_t room) {
    const Range rows = crop_reach(&crop->axes[0], size_of(image)[0]),
                columns = crop_reach(&crop->axes[1], size_of(image)[1]);
    const int64_t channels = field_width(image), kept = (columns.end - columns.begin) * channels,
                  stride = whole.size[1] * channels;
    if ((rows.end - rows.begin) * kept > room)
        return fail("the cache holds a photo of %dx%d, which is too large for its crops", whole.size[0],
                    whole.size[1]);
    crop->axes[0].origin = (int32_t)rows.begin;
    crop->axes[1].origin = (int32_t)columns.begin;
    crop->stride = columns.end - columns.begin;
    for (int64_t row = rows.begin, some = 0; row < rows.end; row += some) {
        char *to = window + (row - rows.begin) * kept;
        some = min64(rows.end - row, (window + room - to - kept) / stride + 1);
        if (!input_read(whole.file, whole.offset + row * stride + columns.begin * channels, to,
                        (some - 1) * stride + kept))
            return false;
        for (int64_t i = 1; i < some; i++)
            memmove(to + i * kept, to + i * stride, (size_t)kept);
    }
    return true;
}

// Cropped data has one input. A crop goes by the epoch and the record, which together name a step's sample.
static bool crop_sample(const Augmenter *augmenter, const ReadPass *pass, int sample, Crop *crop) {
    const PassLayout *layout = &augmenter->layout;
    const Source *source = augmenter->job->split->source;
    const Field *image = source->schema.fields;
    const int64_t record = pass->records[sample];
    const WholeImage whole = source->find_whole
                                 ? source->find_whole(source, record)
                                 : (WholeImage){.size = {size_of(image)[0], size_of(image)[1]}};
    *crop = draw_crop(augmenter->job->augmentation, random_bits(~pass->order_key, (uint64_t)record),
                      whole.size, size_of(image));
    return !whole.file || !pass->has_inputs ||
           read_window(whole, image, crop, item_at(pass, layout->fields[0], sample, layout->window_bytes),
                       layout->window_bytes);
}

// An edit of colours would silently cut other values off.
static bool check_colours(const Source *source, const Field *image, const float *values) {
    const int64_t count = shape_count(image->shape);
    for (int64_t i = 0; i < count; i++)
        if (values[i] < 0 || values[i] > 1)
            return refuse(
                "color_jitter and trivial_augment need bytes, or numbers from 0 to 1, but %s has %g",
                source->name, values[i]);
    return true;
}

static bool draw_for_image(const Augmenter *augmenter, const ReadPass *pass, int input, int sample,
                           uint64_t key) {
    const Augmentation *augment = augmenter->job->augmentation;
    const Field *image = &augmenter->job->schema->fields[input];
    ImageEdit *edits = item_at(pass, augmenter->layout.edits[input], sample,
                               augmentation_edits(augment) * (int64_t)sizeof *edits);
    Blanks *blanks = item_at(pass, augmenter->layout.blanks[input], sample, sizeof *blanks);
    if (edits)
        draw_edits(augment, key, size_of(image), edits);
    if (blanks)
        *blanks = draw_blanks(augment, key, size_of(image));
    return image->dtype == DTYPE_U8 || !augmentation_recolours(augment) || !pass->has_inputs ||
           check_colours(augmenter->job->split->source, image, field_at(augmenter, pass, input, sample));
}

// A mask or boxes are a sample's only target, and belong to its first input.
static void move_target(const Augmenter *augmenter, const ReadPass *pass, int sample, Moves moves,
                        int32_t *spare_mask) {
    const Schema *schema = augmenter->job->schema;
    const Field *target = schema_target(schema, 0);
    void *values = field_at(augmenter, pass, schema->inputs, sample);
    if (field_has_places(target))
        move_mask(moves, size_of(schema->fields), values, spare_mask);
    if (field_has_boxes(target))
        move_boxes(moves, size_of(schema->fields), values, target->shape.dims[1]);
}

static bool augment_sample(const Augmenter *augmenter, const ReadPass *pass, int sample,
                           int32_t *spare_mask) {
    const LoaderJob *job = augmenter->job;
    const PassLayout *layout = &augmenter->layout;
    const int first = pass_step_values(pass)->first_sample,
              edit_count = augmentation_edits(job->augmentation);
    const uint64_t key = key_of_place(pass, (first + sample) % pass->batch_samples);
    Crop *crop = item_at(pass, layout->crops, sample, sizeof *crop);
    View *view = item_at(pass, layout->views, sample, sizeof *view);
    if (crop && !crop_sample(augmenter, pass, sample, crop))
        return false;
    if (view)
        *view = draw_view(job->augmentation, key);
    if (view && job->augmentation->flip == FLIP_ALTERNATE) {
        const uint64_t first_flip = random_key(job->seed, RANDOM_FIRST_FLIP, (uint64_t)pass->records[sample]);
        view->flip[1] = (first_flip + (uint64_t)pass->epoch) & 1;
    }
    for (int input = 0; input < job->schema->inputs; input++)
        if (job->schema->fields[input].shape.rank == 4 &&
            !draw_for_image(augmenter, pass, input, sample, key))
            return false;
    const ImageEdit *edits = item_at(pass, layout->edits[0], sample, edit_count * (int64_t)sizeof *edits);
    move_target(augmenter, pass, sample, (Moves){crop, edits, edit_count, view}, spare_mask);
    return true;
}

static void augment_share(const Augmenter *augmenter, const ReadPass *pass, int index) {
    const Range share = even_share(pass->samples + job_mixes(augmenter->job), augmenter->worker_count, index);
    AugmentWorker *worker = &augmenter->workers[index];
    worker->ok = true;
    for (int sample = (int)share.begin; worker->ok && sample < share.end; sample++)
        worker->ok = augment_sample(augmenter, pass, sample, worker->spare_mask);
    if (!worker->ok)
        worker->error = *error_last();
}

// Mixed data has one input. The batch's own key is that of the place before its first.
static void mix_targets(const Augmenter *augmenter, const ReadPass *pass, Mix *mix) {
    const LoaderJob *job = augmenter->job;
    const int *size = size_of(job->schema->fields);
    *mix = draw_mix(job->augmentation, key_of_place(pass, -1), size);
    const float share = mix_mean_share(mix, size);
    for (int index = 0; index < job->schema->targets; index++) {
        const Field *target = schema_target(job->schema, index);
        void *values = field_at(augmenter, pass, job->schema->inputs + index, 0);
        if (field_has_places(target))
            mix_masks(&mix->patch, size, values, pass->samples);
        else if (target->dtype == DTYPE_F32)
            mix_values(share, values, field_width(target), pass->samples);
        else
            mix_classes(share, values, item_at(pass, augmenter->layout.fractions[index], 0, 0),
                        heads_target_width(job->heads, index), pass->samples);
    }
}

bool augment_pass(const Augmenter *augmenter, const ReadPass *pass) {
    const int workers = augmenter->worker_count;
#pragma omp parallel for num_threads(workers) if (workers > 1)
    for (int i = 0; i < workers; i++)
        augment_share(augmenter, pass, i);
    for (int i = 0; i < workers; i++)
        if (!augmenter->workers[i].ok) {
            *error_last() = augmenter->workers[i].error;
            return false;
        }
    Mix *mix = item_at(pass, augmenter->layout.mix, 0, 0);
    if (mix)
        mix_targets(augmenter, pass, mix);
    return true;
}
