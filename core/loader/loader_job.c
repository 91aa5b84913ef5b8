#include "core/loader/loader_job.h"

#include "core/graph/program.h"
#include "core/ops/crop.h"
#include "core/ops/image_edit.h"
#include "core/ops/mix.h"

// Returns its offset, or 0 for no bytes.
static int64_t reserve(PassLayout *layout, int64_t bytes) {
    const int64_t offset = layout->bytes;
    layout->bytes += round_up(bytes, TENSOR_ALIGNMENT);
    return bytes ? offset : 0;
}

// A crop is at most as long as the whole image along one axis, and WIDEST_CROP times that along the other.
// The half pixel is for the rounding of that image's sides.
static int64_t window_bytes(const Field *image) {
    const int *dims = image->shape.dims;
    const double detail = WHOLE_DETAIL + 0.5 / (double)min64(dims[1], dims[2]), margin = MOST_CROP_TAPS + 1;
    const double longer = detail * (double)max64(dims[1], dims[2]),
                 shorter = detail * (double)min64(dims[1], dims[2]);
    return (int64_t)((WIDEST_CROP * longer + margin) * (shorter + margin)) * dims[3];
}

static void reserve_draws(PassLayout *layout, const LoaderJob *job, int64_t samples) {
    const Augmentation *augment = job->augmentation;
    layout->crops = reserve(layout, augmentation_crops(augment) * samples * (int64_t)sizeof(Crop));
    layout->views = reserve(layout, augmentation_has_views(augment) * samples * (int64_t)sizeof(View));
    layout->mix = reserve(layout, augmentation_mixes(augment) * (int64_t)sizeof(Mix));
    for (int i = 0; i < job->schema->inputs; i++) {
        const int64_t images = job->schema->fields[i].shape.rank == 4 ? samples : 0;
        layout->edits[i] = reserve(layout, augmentation_edits(augment) * images * (int64_t)sizeof(ImageEdit));
        layout->blanks[i] = reserve(layout, augmentation_blanks(augment) * images * (int64_t)sizeof(Blanks));
    }
    for (int i = 0; layout->mix && i < job->schema->targets; i++) {
        const Field *target = schema_target(job->schema, i);
        if (target->dtype == DTYPE_I32 && !field_has_places(target))
            layout->fractions[i] =
                reserve(layout, samples * heads_target_width(job->heads, i) * (int64_t)sizeof(float));
    }
}

PassLayout loader_layout(const LoaderJob *job) {
    const Schema *schema = job->schema;
    const int64_t samples =
        max64(batching_largest_pass(&job->batching), job->batching.least_room) + job_mixes(job);
    PassLayout layout = {0};
    reserve(&layout, sizeof(StepValues));
    if (job->augmentation && job->split->source->find_whole)
        layout.window_bytes = window_bytes(schema->fields);
    for (int i = 0; i < schema_count(schema); i++)
        layout.fields[i] =
            reserve(&layout, samples * (i == 0 && layout.window_bytes ? layout.window_bytes
                                                                      : field_bytes(&schema->fields[i])));
    layout.lengths = reserve(&layout, schema_longest(schema) ? samples * (int64_t)sizeof(int32_t) : 0);
    if (job->augmentation)
        reserve_draws(&layout, job, samples);
    return layout;
}
