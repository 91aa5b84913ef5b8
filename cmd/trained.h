// What the commands that use a trained model share.
#pragma once

#include "cmd/job.h"

// Opens the checkpoint that the first operand names, and reads its config, less what belonged to the machine
// that it was trained on. Both need closing either way.
bool trained_open(Job *job, Checkpoint *checkpoint, const Invocation *invocation, bool averages_views);

// Has the job's model take all that it knows of the data from the checkpoint. Another `data.size` is refused
// where the weights hold for one size only.
bool trained_adopt(Job *job, const Checkpoint *checkpoint);

static inline bool trained_is_resized(const Job *job, const Checkpoint *checkpoint) {
    return job->data_settings.type->reads_photos &&
           !shape_equal(job->data.dataset.schema.fields->shape, checkpoint->schema.fields->shape);
}

// Gives the built model a device to answer on, and room for its weights.
bool trained_place(Job *job, bool one_by_one);

// Readies the built model for a Predictor: places it, loads the weights and folds the norms.
bool trained_load_for_answers(Job *job, const Checkpoint *checkpoint, bool one_by_one);
