#include "core/optimizer/schedule.h"

#include <math.h>

static bool read_cycled_momentum(const Option *option, Node *node, void *value) {
    struct CycledMomentum *momentum = value;
    momentum->on = !node_is_off(node);
    return !momentum->on || read_real_pair(option, node, momentum->ends);
}

#define SCHEDULE(field, reader) OPTION(ScheduleSettings, field, reader)

const Option schedule_options[] = {
    {SCHEDULE(type, read_choice), "constant", "how the rate moves",
     CHOICES("constant", "step", "cosine", "linear", "one_cycle", "plateau")},
    {SCHEDULE(warmup, read_step_span), "0 steps", "a linear rise from zero",
     .only = ~ONLY(SCHEDULE_ONE_CYCLE)},
    {SCHEDULE(warmup, read_step_span), "30%", "the rise to the peak", .only = ONLY(SCHEDULE_ONE_CYCLE)},
    {SCHEDULE(every, read_step_span), "10 epochs", "between drops", .above_min = true,
     .only = ONLY(SCHEDULE_STEP)},
    {SCHEDULE(factor, read_real), "0.1", "each drop multiplies by this", .only = ONLY(SCHEDULE_STEP)},
    {SCHEDULE(factor, read_real), "0.1", "each drop multiplies by this", .above_min = true, FRACTION,
     .only = ONLY(SCHEDULE_PLATEAU)},
    {SCHEDULE(patience, read_int), "10",
     "the rate drops after more validations than this without a gain in monitor",
     .only = ONLY(SCHEDULE_PLATEAU)},
    {SCHEDULE(min_lr, read_real), "0", "the rate at the end",
     .only = ONLY(SCHEDULE_COSINE) | ONLY(SCHEDULE_LINEAR) | ONLY(SCHEDULE_PLATEAU)},
    {SCHEDULE(momentum, read_cycled_momentum), "[0.95, 0.85]", "at the ends and at the peak; or off",
     FRACTION, .only = ONLY(SCHEDULE_ONE_CYCLE), .forms = FORM_REAL | FORM_PAIR | FORM_OFF},
    {0},
};

static double along_cosine(double from, double to, double progress) {
    return to + (from - to) * (1 + cos(M_PI * progress)) / 2;
}

// OneCycleLR's curve from `start` through `peak` to `end`. Its peak may fall between two steps.
static double along_cycle(const Schedule *schedule, int64_t step, double start, double peak, double end) {
    Span warmup = schedule->settings->warmup;
    double steps = (double)schedule->length.steps, at = (double)step;
    double top = (warmup.unit == SPAN_PERCENT ? warmup.amount / 100 * steps
                                              : (double)span_steps(warmup, schedule->length)) -
                 1;
    if (at <= top)
        return along_cosine(start, peak, top > 0 ? at / top : 1);
    return along_cosine(peak, end, at < steps - 1 ? (at - top) / (steps - 1 - top) : 1);
}

double schedule_rate(const Schedule *schedule, int64_t step) {
    const ScheduleSettings *settings = schedule->settings;
    double rate = schedule->optimizer->lr;
    if (schedule->ramp.start > 0)
        return schedule->ramp.start * pow(schedule->ramp.growth, (double)step);
    if (settings->type == SCHEDULE_ONE_CYCLE)
        return along_cycle(schedule, step, rate / 25, rate, rate / 25 / 1e4);
    int64_t warmup = span_steps(settings->warmup, schedule->length);
    if (step < warmup)
        return rate * (double)(step + 1) / (double)warmup;
    double progress = fmin(1, (double)(step - warmup) / (double)max64(1, schedule->length.steps - warmup));
    switch (settings->type) {
    case SCHEDULE_STEP: {
        int64_t drops = step / span_steps(settings->every, schedule->length);
        return rate * pow(settings->factor, (double)drops);
    }
    case SCHEDULE_PLATEAU: {
        const double drops = schedule->plateau.drops - ((double)step < schedule->plateau.drop_step);
        return fmax(rate * pow(settings->factor, drops), settings->min_lr);
    }
    case SCHEDULE_COSINE:
        return along_cosine(rate, settings->min_lr, progress);
    case SCHEDULE_LINEAR:
        return rate + (settings->min_lr - rate) * progress;
    default:
        return rate;
    }
}

void plateau_enter(Schedule *schedule, int64_t step, double value, double gain) {
    const double least_share = 1e-4;
    Plateau *plateau = &schedule->plateau;
    if (!(gain <= least_share * fabs(plateau->best)))
        *plateau = (Plateau){value, 0, plateau->drops, plateau->drop_step};
    else if (step > span_steps(schedule->settings->warmup, schedule->length) &&
             ++plateau->misses > schedule->settings->patience)
        *plateau = (Plateau){plateau->best, 0, plateau->drops + 1, (double)step};
}

void schedule_step(const Schedule *schedule, int64_t step, StepValues *values) {
    const OptimizerSettings *optimizer = optimizer_elementwise(schedule->optimizer);
    const struct CycledMomentum *cycled = &schedule->settings->momentum;
    bool adam = optimizer_is_adam(optimizer->type);
    double momentum = cycled->on ? along_cycle(schedule, schedule->ramp.start > 0 ? 0 : step, cycled->ends[0],
                                               cycled->ends[1], cycled->ends[0])
                      : adam     ? optimizer->betas[0]
                                 : optimizer->momentum;
    values->learning_rate = (float)schedule_rate(schedule, step);
    values->average_rate = step == 0 ? 1 : (float)(1 - schedule->ema); // the average starts as a copy
    values->momentum = (float)momentum;
    for (int late = 0; late < (schedule->frozen_steps ? 2 : 1); late++) {
        double updates = (double)max64(1, step + 1 - (late ? schedule->frozen_steps : 0));
        values->first_correction[late] = adam ? (float)(1 - pow(momentum, updates)) : 1;
        values->second_correction[late] = adam ? (float)(1 - pow(optimizer->betas[1], updates)) : 1;
    }
}
