#include "core/train/intake.h"

#include "core/base/clock.h"
#include "core/base/notice.h"

static int64_t steps_allowed(const Intake *intake) {
    const double steps = (double)intake->inflow->arrived * intake->inflow->reuse /
                         loader_job(intake->loader)->batching.batch_size;
    return max64(0, (int64_t)fmin(steps, 0x1p62) - intake->granted);
}

// Long enough that the loader's restart costs little, and short enough that new samples are soon drawn.
static void adjust_round(Intake *intake) {
    enum { FEWEST_STEPS = 4 };
    const double aim_seconds = 0.1, seconds = clock_seconds() - intake->round_start;
    if (!intake->waiting_since)
        intake->round_steps =
            max64(FEWEST_STEPS, (int64_t)((double)intake->round_steps * fmin(4, aim_seconds / seconds)));
}

double intake_waited(const Intake *intake) {
    return intake->waiting_since ? clock_seconds() - intake->waiting_since : 0;
}

static void note_waiting(Intake *intake) {
    const double noticeable = 0.5, between_notes = 60;
    const Inflow *inflow = intake->inflow;
    if (intake_waited(intake) < noticeable ||
        (intake->noted_at && clock_seconds() < intake->noted_at + between_notes))
        return;
    intake->noted_at = clock_seconds();
    note("waiting at step %s for new files in %s: %s samples have come, and data.follow.reuse allows %g "
         "draws for each",
         format_count(intake->granted).text, inflow->folder, format_count(inflow->arrived).text,
         inflow->reuse);
}

// Rank 0 alone looks at the folder and the clock.
static bool take_files(Intake *intake, int64_t *steps) {
    const double look_seconds = 0.05; // signals are heeded between looks
    Inflow *inflow = intake->inflow;
    Ranks *ranks = intake->ranks;
    Pool pool = {0};
    const bool leads = ranks_leads(ranks);
    const char *names = leads ? inflow->take(inflow, &pool, intake->waiting_since ? look_seconds : 0) : "";
    *steps = min64(intake->round_steps, steps_allowed(intake));
    const bool ok = ranks_agree(ranks, names != NULL) &&
                    (names = ranks_broadcast_text(ranks, &pool, names)) &&
                    ranks_broadcast(ranks, steps, sizeof *steps) &&
                    (!*names || ranks_agree(ranks, leads || inflow->take_named(inflow, names)));
    pool_free(&pool);
    return ok;
}

bool intake_begin_round(Intake *intake) {
    int64_t steps = 0;
    adjust_round(intake);
    if (!take_files(intake, &steps))
        return false;
    intake->round_start = clock_seconds();
    if (!steps) {
        intake->waiting_since = intake->waiting_since ? intake->waiting_since : intake->round_start;
        if (ranks_leads(intake->ranks))
            note_waiting(intake);
        return true;
    }
    intake->waiting_since = 0;
    intake->round_steps = steps;
    intake->granted += steps;
    loader_grant(intake->loader, intake->granted);
    return true;
}
