#include "core/train/plan_notes.h"

#include <math.h>

#include "core/base/notice.h"

static ShortText steps_text(int64_t steps) {
    return format_short("%.40s step%s", format_count(steps).text, plural(steps));
}

static void note_optimizer(const OptimizerSettings *optimizer) {
    const bool decays_directly = optimizer->type != OPTIMIZER_ADAM && optimizer->type != OPTIMIZER_RMSPROP;
    if (optimizer->lr == 0)
        note("optimizer.lr is 0, so no weight will change");
    else if (decays_directly && optimizer->lr * optimizer->weight_decay >= 1)
        note("optimizer.weight_decay times optimizer.lr is %.3g, so each step erases the weights",
             optimizer->lr * optimizer->weight_decay);
}

// A share of a very short run can be rounded up to all of it, which is nobody's mistake.
static void note_warmup(const ScheduleSettings *settings, RunLength length) {
    const int64_t warmup = span_steps(settings->warmup, length);
    const bool is_part = settings->warmup.unit == SPAN_PERCENT && settings->warmup.amount < 100;
    if (warmup > length.steps)
        note("the run ends after %s, before its warmup does, so the rate never reaches optimizer.lr; shorten "
             "schedule.warmup",
             steps_text(length.steps).text);
    else if (warmup == length.steps && !is_part && settings->type != SCHEDULE_CONSTANT)
        note("schedule.warmup takes the whole run, so the rate never falls");
}

static void note_drops(const ScheduleSettings *settings, RunLength length) {
    const double negligible = 5e-5; // between four drops to a tenth and five
    const int64_t every = span_steps(settings->every, length), drops_by_half = length.steps / 2 / every;
    const double left = pow(settings->factor, (double)drops_by_half);
    if (every >= length.steps)
        note("the run ends after %s, and schedule.every is %s, so the rate never drops",
             steps_text(length.steps).text, steps_text(every).text);
    else if (left < negligible)
        note("halfway through the run the rate is %.2g times optimizer.lr, so the rest will learn next to "
             "nothing; raise schedule.every or schedule.factor",
             left);
}

// The average starts as a copy of the first step's weights.
static void note_ema(double decay, int64_t steps) {
    const double noticeable = 0.05, first_share = pow(decay, (double)(steps - 1));
    if (steps < 2 || first_share < noticeable)
        return;
    const int nines = (int)log10((double)steps / 5);
    note(
        "ema=%s is too slow for a run of %s: the average that is validated and kept in best.safetensors ends "
        "as %.0f%% the first step's weights. Use ema=%s, or train for longer",
        format_exact(decay).text, steps_text(steps).text, 100 * first_share,
        nines > 0 ? format_short("%.*f", nines, 1 - pow(10, -nines)).text : "off");
}

static void note_thaw(const FreezeSettings *freeze, const Schedule *schedule) {
    if (freeze->epochs && !schedule_thaws(schedule))
        note("the run ends after %s, and freeze.epochs=%d lasts for %s, so the layers before %.100s never "
             "thaw; lower freeze.epochs, or train for longer",
             steps_text(schedule->length.steps).text, freeze->epochs, steps_text(schedule->frozen_steps).text,
             freeze->until->text);
}

// The first validation has nothing to miss, those before a thaw do not count, and the last ends the run
// anyway.
static void note_early_stop(const Settings *settings, const Schedule *schedule, const Metric *watched) {
    const EarlyStop *stop = &settings->early_stop;
    const int64_t every = max64(1, span_steps(settings->validate_every, schedule->length)),
                  validations = divide_up(schedule->length.steps, every),
                  uncounted = max64(1, schedule_thaws(schedule) ? schedule->frozen_steps / every : 0);
    if (uncounted + stop->patience >= validations)
        note(
            "the run has only %s validation%s, so early_stop.patience=%d can never stop it early; lower that "
            "or validate_every, or train for longer",
            format_count(validations).text, plural(validations), stop->patience);
    else if (watched->is_share && stop->min_delta >= 1)
        note("%.100s runs from 0 to 1, so no gain can pass early_stop.min_delta=%s; one percent is 0.01",
             stop->monitor->text, format_exact(stop->min_delta).text);
}

void note_futile_settings(const Settings *settings, const Schedule *schedule, const Metric *watched) {
    if (!schedule->length.steps)
        return;
    note_optimizer(&settings->optimizer);
    note_warmup(&settings->schedule, schedule->length);
    if (settings->schedule.type == SCHEDULE_STEP)
        note_drops(&settings->schedule, schedule->length);
    note_thaw(&settings->freeze, schedule);
    if (watched)
        note_ema(settings->ema, schedule->length.steps);
    if (watched && settings->early_stop.patience)
        note_early_stop(settings, schedule, watched);
}
