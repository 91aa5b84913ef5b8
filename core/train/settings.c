#include "core/train/settings.h"

#include <string.h>

#include "core/base/text.h"
#include "core/store/checkpoint.h"

static bool read_weights_origin(const Option *option, Node *node, void *value) {
    return read_text(option, node, value) &&
           (starts_with(node->text, HUB_PREFIX) || read_path(option, node, value));
}

static const Option weights_options[] = {
    {OPTION(WeightsSettings, from, read_weights_origin), NULL,
     "a checkpoint, a run folder, any safetensors file, a model's folder, or hf:OWNER/MODEL",
     .required = true, .forms = FORM_TEXT},
    {OPTION(WeightsSettings, skip, read_text_list), NULL, "layers that keep their initial values",
     .forms = FORM_TEXT | FORM_LIST},
    {0},
};

static bool read_real_or_off(const Option *option, Node *node, void *value) {
    return node_is_off(node) || read_real(option, node, value);
}

static const Option checkpoint_options[] = {
    {OPTION(CheckpointSettings, every, read_span), "10m", "between saves of last.safetensors",
     .above_min = true},
    {0},
};

static const Option report_options[] = {
    {OPTION(ReportSettings, every, read_span), "10s", "between progress reports", .above_min = true},
    {OPTION(ReportSettings, validate, read_node), "auto",
     "the device that validates a snapshot each interval, or off; auto is cpu while a GPU trains",
     .forms = FORM_TEXT},
    {OPTION(ReportSettings, samples, read_int), "1000", "the validation samples used for that", .min = 1},
    {0},
};

static bool read_name(const Option *option, Node *node, void *value) {
    return read_text(option, node, &(const char *){0}) && read_node(option, node, value);
}

static const Option early_stop_options[] = {
    {OPTION(EarlyStop, patience, read_int), NULL, "stop after this many validations in a row without a gain",
     .required = true, .min = 1},
    {OPTION(EarlyStop, min_delta, read_real), "0", "a smaller gain does not count"},
    {OPTION(EarlyStop, monitor, read_name), NULL, "what must gain; monitor by default", .forms = FORM_TEXT},
    {0},
};

static const Option freeze_options[] = {
    {OPTION(FreezeSettings, until, read_name), NULL, "the first layer that is trained", .required = true,
     .forms = FORM_TEXT},
    {OPTION(FreezeSettings, epochs, read_int), NULL, "after which all are; never by default", .min = 1},
    {0},
};

static const Option fold_options[] = {
    {OPTION(FoldSettings, count, read_int), NULL, "the parts that the data is dealt into", .required = true,
     .min = 2, .max = MOST_FOLDS},
    {OPTION(FoldSettings, only, read_int), NULL, "trains just this one, as a plain run", .min = 1},
    {0},
};

static bool read_epochs(const Option *option, Node *node, void *value) {
    *(int64_t *)value = EPOCHS_AUTO;
    return node_is_word(node, "auto") || read_int64(option, node, value);
}

static bool read_timeout(const Option *option, Node *node, void *value) {
    const Span *span = value;
    return read_span(option, node, value) &&
           ((span->unit == SPAN_SECONDS && span->amount >= 1) ||
            node_refuse(node, "expected a time of 1s or more, but found %s", node_describe(node).text));
}

#define SETTING(field, reader) OPTION(Settings, field, reader)

const Option settings_options[] = {
    {SETTING(name, read_text), NULL, "names the run folder; the file's stem by default"},
    {"include", read_node, offsetof(Settings, data), NULL, "a config, or a list of them, to start from",
     .forms = FORM_TEXT | FORM_LIST},
    {SETTING(seed, read_int64), "0", "for weights, splits, order, augmentation and dropout"},
    {SETTING(device, read_node), "auto", "auto, cpu, cuda, cuda:N, or a list to train on together",
     .forms = FORM_TEXT | FORM_LIST},
    {SETTING(threads, read_int_or_word), "auto", "CPU threads", .min = 1, .max = 1024},
    {SETTING(precision, read_choice), "auto",
     "on a GPU, auto is the fastest that suits the task; on the CPU it is fp32, and some CPUs offer bf16",
     .choices = precision_names},
    {SETTING(tune, read_choice), "auto", "check and time a GPU's faster kernels, and use the best",
     CHOICES("auto", "off")},
    {SETTING(data, read_node), NULL, "where the samples come from, as in {type: cifar10}",
     .forms = FORM_TEXT | FORM_MAP},
    {SETTING(vars, read_node), NULL, "{width: 64} gives the model $width", .forms = FORM_MAP},
    {SETTING(blocks, read_node), NULL, "named lists of layers: {NAME: {defaults, layers}}",
     .forms = FORM_MAP},
    {SETTING(model, read_node), NULL, "a list of layers, or auto for those of the pretrained weights",
     CHOICES("auto"), .forms = FORM_LAYERS},
    {SETTING(weights, read_section_or_off), "none", "start from saved weights", .fields = weights_options,
     .forms = FORM_OFF},
    {SETTING(freeze, read_section_or_off), "none", "keep the first layers fixed", .fields = freeze_options,
     .forms = FORM_OFF},
    {SETTING(loss, read_section), "{}", "what training minimises", .fields = loss_options},
    {SETTING(outputs, read_node), NULL, "named results, each with its loss: {NAME: {target, loss, weight}}",
     .forms = FORM_MAP},
    {SETTING(optimizer, read_section), "{}", "how the weights move", .fields = optimizer_options},
    {SETTING(schedule, read_section), "{}", "the learning rate over the run", .fields = schedule_options},
    {SETTING(ema, read_real_or_off), "off",
     "a decay: validate, and keep in best, a moving average of the weights", FRACTION,
     .forms = FORM_REAL | FORM_OFF},
    {SETTING(batch_size, read_int), "32", "samples for each optimizer step", .min = 1},
    {SETTING(micro_batch, read_int_or_word), "auto", "samples for each pass; gradients accumulate", .min = 1},
    {SETTING(memory_limit, read_size), "auto",
     "for one device's tensors, as in 4GB; auto is what it has free"},
    {SETTING(recompute, read_choice), "auto",
     "make activations again to save memory; auto only where the run would not fit",
     CHOICES("off", "auto", "all")},
    {SETTING(shard, read_choice), "off", "each rank keeps only its share of the optimizer's state, or of all",
     .choices = sharding_names},
    {SETTING(epochs, read_epochs), NULL, "the length of the run, 1 by default; auto is more for less data",
     .min = 1, .max = 1e9, CHOICES("auto"), .forms = FORM_INT},
    {SETTING(steps, read_int64), NULL,
     "the length of the run, in place of epochs; 0 saves an untrained model"},
    {SETTING(folds, read_section_or_off), NULL,
     "cross-validation: a run for each part of the data, which it holds out", .fields = fold_options,
     .forms = FORM_OFF},
    {SETTING(validate_every, read_step_span), "1 epoch", "between full validations", .above_min = true},
    {SETTING(monitor, read_name), "val_loss", "the metric that picks best.safetensors, such as val_accuracy",
     .forms = FORM_TEXT},
    {SETTING(early_stop, read_section_or_off), "off", "stop when validation no longer gains",
     .fields = early_stop_options, .forms = FORM_OFF},
    {SETTING(rank_timeout, read_timeout), "5m", "how long a rank may keep the others waiting",
     .forms = FORM_SPAN},
    {SETTING(checkpoint, read_section), "{}", "saving", .fields = checkpoint_options},
    {SETTING(report, read_section), "{}", "reporting", .fields = report_options},
    {0},
};

// Of the elementwise rule.
static const Node *optimizer_key(const Node *root, const char *key) {
    const Node *optimizer = node_get(root, "optimizer"), *rest = node_get(optimizer, "rest");
    return node_get(rest ? rest : optimizer, key);
}

static bool check_momentum(const Node *root, const Settings *settings) {
    const OptimizerSettings *optimizer = optimizer_elementwise(&settings->optimizer);
    bool cycled = settings->schedule.momentum.on;
    if (cycled && optimizer->momentum > 0)
        return node_refuse(
            optimizer_key(root, "momentum"),
            "one_cycle sets the momentum itself; remove this key, or set schedule.momentum to off");
    if (cycled && optimizer_key(root, "betas") && optimizer->betas[0] != 0.9)
        return node_refuse(
            optimizer_key(root, "betas"),
            "one_cycle sets the first beta itself; leave it at 0.9, or set schedule.momentum to off");
    return !optimizer->nesterov || cycled || optimizer->momentum > 0 ||
           node_refuse(optimizer_key(root, "nesterov"), "needs a momentum above 0, such as momentum: 0.9");
}

static bool check_together(const Node *root, const Settings *settings) {
    if (node_get(root, "include"))
        return node_refuse(node_get(root, "include"), "can only be used inside a config file");
    if (settings->epochs && node_get(root, "steps"))
        return node_refuse(node_get(root, "steps"), "a run has epochs or steps, not both");
    if (settings->name && strchr(settings->name, '/'))
        return node_refuse(node_get(root, "name"), "cannot hold a '/'; choose the folder with --out");
    if (settings->folds.only > settings->folds.count)
        return node_refuse(node_get(node_get(root, "folds"), "only"), "there are only %d folds",
                           settings->folds.count);
    if (settings->schedule.min_lr > settings->optimizer.lr)
        return node_refuse(node_get(node_get(root, "schedule"), "min_lr"),
                           "is above optimizer.lr, which is %s", format_exact(settings->optimizer.lr).text);
    return check_momentum(root, settings);
}

bool settings_read(Node *root, Settings *settings) {
    *settings = (Settings){0};
    if (!node_is_given(node_get(root, "epochs")) && !node_is_given(node_get(root, "steps")) &&
        !node_set(root, "epochs", node_scalar(root, "1")))
        return false;
    if (!options_read(settings_options, root, settings))
        return false;
    if (!settings->early_stop.monitor)
        settings->early_stop.monitor = settings->monitor;
    return check_together(root, settings) &&
           heads_read(&settings->heads, settings->outputs, node_get(root, "loss"), &settings->loss);
}
