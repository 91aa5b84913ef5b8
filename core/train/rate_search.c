#include "core/train/rate_search.h"

static const double lowest_rate = 1e-7, highest_rate = 10;

// A bell-shaped mean of the neighbours. Unlike a running mean it does not move the curve to higher rates.
static void smooth(const double *raw, RateSearch *search) {
    const double width = 2.5;
    for (int i = 0; i < search->steps; i++) {
        double sum = 0, weights = 0;
        for (int j = (int)max64(0, i - 8); j < min64(search->steps, i + 9); j++) {
            double weight = exp(-0.5 * (j - i) * (j - i) / (width * width));
            sum += weight * fmin(raw[j], 10 * raw[0]); // or one explosion would hide the valley before it
            weights += weight;
        }
        search->losses[i] = sum / weights;
    }
}

// A tenth of the rate at the lowest loss is still on the way down, and safely short of blowing up. The lowest
// rates move nothing, so they show the loss at the start and how much it varies by chance.
static void suggest(const double *raw, RateSearch *search) {
    const int still = (int)min64(search->steps, RAMP_STEPS / 6);
    double mean = 0, variance = 0;
    for (int i = 0; i < still; i++)
        mean += raw[i] / still;
    for (int i = 0; i < still; i++)
        variance += (raw[i] - mean) * (raw[i] - mean) / still;
    int lowest = 0, last_calm = 0;
    for (int i = 0; i < search->steps; i++) {
        lowest = search->losses[i] < search->losses[lowest] ? i : lowest;
        last_calm = search->losses[i] <= mean + sqrt(variance) ? i : last_calm;
    }
    search->learned = search->losses[lowest] < mean - sqrt(variance) && lowest >= still;
    double rate = search->learned ? search->rates[lowest] / 10 : search->rates[last_calm] / 30,
           unit = pow(10, floor(log10(rate)) - 1);
    search->suggestion = round(rate / unit) * unit;
}

bool search_rates(Engine *engine, const TrainingPlan *plan, void (*tick)(double share), RateSearch *search) {
    const double kept = 0.8, blown_up = 4;
    Schedule ramp = plan->schedule;
    ramp.ramp = (struct Ramp){lowest_rate, pow(highest_rate / lowest_rate, 1.0 / (RAMP_STEPS - 1))};
    ramp.frozen_steps = ramp.frozen_steps ? INT64_MAX : 0;
    LoaderJob job = plan->train;
    job.schedule = &ramp;
    job.steps = (Range){0, RAMP_STEPS};
    job.shuffle = true; // a sorted file would make the loss follow the classes, not the rate
    Loader *loader = loader_start(engine->backend, &job);
    double raw[RAMP_STEPS] = {0}, running = 0, worst_start = 0;
    bool ok = loader != NULL;
    for (*search = (RateSearch){0}; ok && search->steps < RAMP_STEPS && !search->diverged;) {
        Metrics metrics = {0};
        ok = engine_step(engine, loader, search->steps) && engine_take_metrics(engine, &metrics);
        double loss = metrics_value(&metrics, MONITOR_LOSS);
        running = search->steps ? kept * running + (1 - kept) * loss : loss;
        worst_start = search->steps < RAMP_STEPS / 6 ? fmax(worst_start, running) : worst_start;
        search->diverged = !(running <= blown_up * worst_start);
        search->rates[search->steps] = schedule_rate(&ramp, search->steps);
        raw[search->steps] = loss;
        search->steps += isfinite(loss);
        tick((double)search->steps / RAMP_STEPS);
    }
    loader_stop(loader);
    if (ok && !search->steps)
        return ranks_agree(
            engine->ranks,
            fail("the loss is not finite before any training; look at the data and at data.normalize"));
    smooth(raw, search);
    suggest(raw, search);
    return ok;
}
