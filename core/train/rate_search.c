#include "core/train/rate_search.h"

#include "core/base/file_watch.h"
#include "core/engine/trial.h"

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

// The valley is where the loss has made nine tenths of its fall. A tenth of the rate at its far side is
// safely short of blowing up, but easy data never does, and then the near side is enough.
static double rate_from_valley(const RateSearch *search, double start, int lowest) {
    const double rim = search->losses[lowest] + 0.1 * (start - search->losses[lowest]);
    int near = lowest, far = lowest;
    while (near > 0 && search->losses[near - 1] <= rim)
        near--;
    while (far + 1 < search->steps && search->losses[far + 1] <= rim)
        far++;
    return fmin(search->rates[far] / 10, search->rates[near]);
}

// The lowest rates move nothing, so they show the loss at the start and how much it varies by chance.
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
    double rate = search->learned ? rate_from_valley(search, mean, lowest) : search->rates[last_calm] / 30,
           unit = pow(10, floor(log10(rate)) - 1);
    search->suggestion = round(rate / unit) * unit;
}

// The loss of one small batch is mostly chance, so where steps are cheap, each point is the mean of several.
static int steps_in_point(const Engine *engine, const Batching *batching) {
    const double enough_samples = 256, most_steps = 16, cheap_flops = 1e9;
    double samples = batching_samples(batching, 0),
           flops = 3 * network_forward_flops(&engine->network) * samples;
    return (int)fmax(1, fmin(fmin(ceil(enough_samples / samples), most_steps), cheap_flops / flops));
}

static bool take_steps(Engine *engine, Loader *loader, Range steps, Sums *sums) {
    for (int64_t step = steps.begin; step < steps.end; step++)
        if (!engine_step(engine, loader, step))
            return false;
    return engine_take_sums(engine, sums);
}

bool search_rates(Engine *engine, const TrainingPlan *plan, void (*tick)(double share), RateSearch *search) {
    const double kept = 0.8, blown_up = 4;
    const int64_t each = steps_in_point(engine, &plan->train.batching);
    Schedule ramp = plan->schedule;
    ramp.ramp =
        (struct Ramp){lowest_rate, pow(highest_rate / lowest_rate, 1 / (double)((RAMP_STEPS - 1) * each))};
    ramp.frozen_steps = ramp.frozen_steps ? INT64_MAX : 0;
    LoaderJob job = endless_full_batches(&plan->train);
    job.schedule = &ramp;
    job.shuffle = true; // a sorted file would make the loss follow the classes, not the rate
    file_watch_begin();
    Loader *loader = loader_start(engine->backend, &job);
    double raw[RAMP_STEPS] = {0}, running = 0, worst_start = 0;
    bool ok = loader != NULL;
    for (*search = (RateSearch){0}; ok && search->steps < RAMP_STEPS && !search->diverged;) {
        Sums sums = {0};
        Range steps = {search->steps * each, (search->steps + 1) * each};
        ok = take_steps(engine, loader, steps, &sums);
        double loss = sums_loss(&sums, &engine->network.heads);
        running = search->steps ? kept * running + (1 - kept) * loss : loss;
        worst_start = search->steps < RAMP_STEPS / 6 ? fmax(worst_start, running) : worst_start;
        search->diverged = !(running <= blown_up * worst_start);
        search->rates[search->steps] = schedule_rate(&ramp, steps.begin);
        raw[search->steps] = loss;
        search->steps += isfinite(loss);
        if (tick)
            tick((double)search->steps / RAMP_STEPS);
    }
    loader_stop(loader);
    ok = ok && ranks_agree(engine->ranks, file_watch_check());
    if (ok && !search->steps)
        return ranks_agree(
            engine->ranks,
            fail("the loss is not finite before any training; look at the data and at data.normalize"));
    smooth(raw, search);
    suggest(raw, search);
    return ok;
}
