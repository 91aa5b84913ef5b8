// Autodiff, fusion and the memory plan on seeded random models. The compiled program must give the gradients
// of the plain op list run by reference kernels, and those must agree with differences.
#include "tests/unit/unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/base/random.h"
#include "core/config/yaml.h"
#include "core/graph/norm_fusion.h"
#include "core/graph/op_case.h"
#include "core/graph/recompute.h"
#include "core/layers/builder.h"
#include "core/ops/activated_norm.h"
#include "core/ops/deferred_norm.h"
#include "core/ops/pointwise.h"
#include "core/ops/pooling.h"
#include "kernels/cpu/cpu.h"

enum { MODELS = 150, BATCH = 5, CLASSES = 3 };

static const StepValues step_values = {.random_key = 7};

#define EXCITED_NORM "batch_norm, silu, multiply: [[], [global_avg_pool, dense: 6, sigmoid]]"

// Layers that keep a 4x4x6 image's shape, so that any of them may follow any other.
static void write_layers(FILE *out, uint64_t key, int depth) {
    static const char *const layers[] = {"conv: {filters: 6, padding: 1}",
                                         "conv: {filters: 6, kernel: 1, lr_scale: 0}",
                                         "batch_norm",
                                         "batch_norm, silu",
                                         EXCITED_NORM,
                                         "tanh",
                                         "gelu",
                                         "gelu: tanh",
                                         "rms_norm",
                                         "layer_scale: 0.5",
                                         "drop_path: 0.2",
                                         "elu",
                                         "dropout: 0.2",
                                         "scale: 0.7",
                                         "softmax",
                                         "avg_pool: {kernel: 3, stride: 1, padding: 1}"};
    fputc('[', out);
    for (int64_t i = random_below(key, 0, depth ? 3 : 6); i > 0; i--) {
        uint64_t own = random_bits(key, (uint64_t)i);
        int64_t choice = random_below(own, 0, COUNT_OF(layers) + (depth < 3 ? 4 : 0));
        if (choice < COUNT_OF(layers)) {
            fprintf(out, "%s, ", layers[choice]);
            continue;
        }
        fputs("residual: {body: ", out);
        write_layers(out, random_bits(own, 1), depth + 1);
        fputs(", shortcut: ", out);
        write_layers(out, random_bits(own, 2), depth + 1);
        fputs("}, ", out);
    }
    fputc(']', out);
}

typedef struct {
    Pool pool;
    Model model;
    Graph graph;
    Tensor *output, *output_gradient;
    int64_t input_values;
    double *values[STORAGE_COUNT]; // outside the arena
} Trial;

static void build_model(Model *model, const char *text, Shape input, Shape output) {
    const ModelConfig config = {.model =
                                    yaml_read((Document){model->graph.pool, "model"}, text, strlen(text))};
    assert_ok(config.model && model_add_input(model, "input", (Tensor){input}));
    model->classes = CLASSES;
    assert_ok(model_build(model, &config, &(WantedOutput){.shape = output}, 1));
}

static int64_t storage_values(const Trial *trial) {
    return max64(trial->model.values[STORAGE_PARAMETERS], max64(trial->input_values, 1000));
}

// `image` is one sample.
static void build_trial_of(Trial *trial, const char *text, Shape image, uint64_t key) {
    Pool *pool = trial->model.graph.pool = trial->graph.pool = &trial->pool;
    build_model(&trial->model, text, image, (Shape)DIMS(1, CLASSES));
    image.dims[0] = BATCH;
    trial->input_values = shape_count(image);
    Tensor **counterparts = POOL_NEW(pool, Tensor *, trial->model.graph.tensor_count);
    assert_ok(counterparts);
    counterparts[trial->model.results->tensor->id] =
        graph_tensor(&trial->graph, (Tensor){image, .storage = STORAGE_CONSTANTS});
    trial->output_gradient =
        graph_tensor(&trial->graph, (Tensor){DIMS(BATCH, CLASSES), .storage = STORAGE_METRICS});
    assert_ok(graph_instantiate(&trial->graph, &trial->model.graph, true, counterparts));
    trial->output = counterparts[trial->model.graph.outputs[0]->id];
    assert_ok(graph_differentiate(&trial->graph, &(Seed){trial->output, trial->output_gradient}, 1, false));
    for (Storage storage = STORAGE_PARAMETERS; storage < STORAGE_COUNT; storage++) {
        const int64_t count = storage_values(trial);
        assert_ok(trial->values[storage] = POOL_NEW(pool, double, count));
        for (int64_t i = 0; storage != STORAGE_GRADIENTS && i < count; i++)
            trial->values[storage][i] = (float)(random_unit(key + storage, (uint64_t)i) - 0.5);
    }
}

static void build_trial(Trial *trial, uint64_t key) {
    char text[1 << 14] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    fputc('[', out);
    write_layers(out, key, 0);
    fputs(", flatten, residual: [tanh], dense: $classes]", out);
    fclose(out);
    build_trial_of(trial, text, (Shape)DIMS(1, 4, 4, 6), key);
}

// Runs the op list with memory of its own for every tensor. Returns the sum of output times output gradient.
static double run_reference(Trial *trial) {
    const Graph *graph = &trial->graph;
    Pool pool = {0};
    double **memory = POOL_NEW(&pool, double *, graph->tensor_count), objective = 0;
    assert_ok(memory);
    for (int id = 0; id < graph->tensor_count; id++) {
        Tensor *tensor = graph->tensors[id];
        memory[id] = tensor->viewed ? memory[tensor->viewed->id]
                     : tensor->storage == STORAGE_ARENA
                         ? POOL_NEW(&pool, double, tensor_count(tensor))
                         : trial->values[tensor->storage] + tensor->offset / (int64_t)sizeof(float);
    }
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        OpCase call = {*op, {.step = &step_values}};
        for (int i = 0; i < OP_INPUTS; i++)
            call.data.in[i] = op->in[i] ? memory[op->in[i]->id] : NULL;
        for (int i = 0; i < OP_OUTPUTS; i++)
            call.data.out[i] = op->out[i] ? memory[op->out[i]->id] : NULL;
        assert_ok(op->type->is_view || op_case_run_reference(&pool, &call));
    }
    for (int i = 0; i < BATCH * CLASSES; i++)
        objective += memory[trial->output->id][i] * memory[trial->output_gradient->id][i];
    pool_free(&pool);
    return objective;
}

static double gradient_length(const Trial *trial) {
    double squares = 0;
    for (int64_t i = 0; i < trial->model.values[STORAGE_PARAMETERS]; i++)
        squares += pow(trial->values[STORAGE_GRADIENTS][i], 2);
    return sqrt(squares);
}

static void check_against_differences(Trial *trial) {
    const double nudge = 1e-6;
    double *parameters = trial->values[STORAGE_PARAMETERS], expected = 0, sides[3];
    for (int side = 0; side < 3; side++) { // up, down, and back to the start
        for (const Parameter *own = trial->model.parameters;
             own < trial->model.parameters + trial->model.parameter_count; own++)
            for (int64_t i = 0; own->tensor->trainable && i < tensor_count(own->tensor); i++) {
                int64_t at = own->tensor->offset / (int64_t)sizeof(float) + i;
                parameters[at] += (side == 1 ? -2 : 1) * nudge * (random_unit(1, (uint64_t)at) - 0.5);
            }
        sides[side] = run_reference(trial);
    }
    for (int64_t i = 0; i < trial->model.values[STORAGE_PARAMETERS]; i++)
        expected += trial->values[STORAGE_GRADIENTS][i] * (random_unit(1, (uint64_t)i) - 0.5);
    assert_true(fabs((sides[0] - sides[1]) / (2 * nudge) - expected) <= 1e-6 * gradient_length(trial));
}

// Leaves what the program wrote in `memory`.
static void run_program(Trial *trial, Program *program, Memory *memory) {
    Backend *backend = program->backend;
    *memory = (Memory){{[STORAGE_ARENA] = backend->allocate(backend, program->arena_bytes),
                        [STORAGE_BATCH] = (void *)&step_values}};
    assert_ok(memory->base[STORAGE_ARENA]);
    memset(memory->base[STORAGE_ARENA], 0xff, (size_t)program->arena_bytes);
    for (Storage storage = STORAGE_PARAMETERS; storage < STORAGE_COUNT; storage++) {
        float *values = memory->base[storage] = POOL_NEW(&trial->pool, float, storage_values(trial));
        for (int64_t i = 0; values && storage != STORAGE_GRADIENTS && i < storage_values(trial); i++)
            values[i] = (float)trial->values[storage][i];
    }
    assert_ok(memory->base[STORAGE_GRADIENTS] && program_run(program, memory));
    backend->release(backend, memory->base[STORAGE_ARENA], program->arena_bytes);
}

typedef struct {
    int totals, deferred, prologues;
} Fusions;

static Fusions count_fusions(const CallList *list) {
    Fusions found = {0};
    for (const Call *call = list->calls; call < list->calls + list->count; call++) {
        found.totals += call->op->out[OP_TOTALS] != NULL;
        found.deferred += call->op->type == &deferred_norm_op;
        found.prologues += call->is_prologue;
    }
    return found;
}

static void check_same_bits(const Trial *trial, const Memory *one, const Memory *other) {
    for (Storage storage = STORAGE_PARAMETERS; storage < STORAGE_COUNT; storage++)
        assert_memory_equal(one->base[storage], other->base[storage],
                            (size_t)storage_values(trial) * sizeof(float));
}

// The distance from the compiled program's gradients to the reference's. Prologues must change no bit.
static double run_compiled(Trial *trial, Backend *backend, Fusions *found) {
    Program program;
    Memory memory, without_prologues;
    assert_ok(program_compile(&program, &trial->graph, backend));
    run_program(trial, &program, &memory);
    *found = count_fusions(&program.list);
    if (found->prologues) {
        program.saves_memory = true;
        assert_ok(program_plan(&program, &trial->graph) && !count_fusions(&program.list).prologues);
        run_program(trial, &program, &without_prologues);
        check_same_bits(trial, &memory, &without_prologues);
    }
    double distance = 0;
    for (int64_t i = 0; i < trial->model.values[STORAGE_PARAMETERS]; i++)
        distance +=
            pow(((const float *)memory.base[STORAGE_GRADIENTS])[i] - trial->values[STORAGE_GRADIENTS][i], 2);
    program_free(&program);
    return sqrt(distance);
}

static Backend *open_cpu(void) {
    Isa isa = ISA_PORTABLE;
    Backend *backend = isa_choose(&isa) ? cpu_open(isa, 1) : NULL;
    assert_ok(backend);
    return backend;
}

static void random_models_get_right_gradients(void **state) {
    (void)state;
    Backend *backend = open_cpu();
    for (uint64_t seed = 0; seed < MODELS; seed++) {
        Trial trial = {0};
        build_trial(&trial, random_bits(0, seed));
        check_against_differences(&trial);
        const double size = gradient_length(&trial), distance = run_compiled(&trial, backend, &(Fusions){0});
        assert_ok(distance <= 1e-4 * size || fail("model %d is off by %g of %g", (int)seed, distance, size));
        pool_free(&trial.pool);
    }
    backend->close(backend);
}

typedef struct {
    const char *text;
    int side;  // of the image
    int count; // of the fusion that is tested
} FusedModel;

// Checks the gradients with each instruction set.
static Fusions check_model(FusedModel model) {
    Fusions found = {0};
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        if (!isa_supported(isa))
            continue;
        Backend *backend = cpu_open(isa, 2);
        Trial trial = {0};
        assert_ok(backend);
        build_trial_of(&trial, model.text, (Shape)DIMS(1, model.side, model.side, 3), 1);
        run_reference(&trial);
        const double size = gradient_length(&trial), distance = run_compiled(&trial, backend, &found);
        assert_ok(distance <= 1e-4 * size || fail("%s is off by %g of %g", model.text, distance, size));
        pool_free(&trial.pool);
        backend->close(backend);
    }
    return found;
}

#define NORMED(options) "conv: {" options "}, batch_norm, elu, "
#define CLASSIFIER "flatten, dense: 3]"

// Each way of convolving, with tiles and vectors that are not full.
static void norms_get_right_totals_from_the_ops_beside_them(void **state) {
    (void)state;
    static const FusedModel models[] = {
        {"[" NORMED("filters: 20, padding: 1") NORMED("filters: 70, padding: 1") "max_pool: 2, " CLASSIFIER,
         11, 4},
        {"[" NORMED("filters: 33, kernel: 1") NORMED("filters: 32, padding: 1, stride: 2") CLASSIFIER, 15, 3},
        {"[" NORMED("filters: 17, kernel: 1") NORMED("filters: 16, kernel: 5, padding: 2") CLASSIFIER, 7, 3},
        {"[" NORMED("filters: 16, kernel: 1") NORMED("filters: 16, padding: 2, dilation: 2") CLASSIFIER, 8,
         3},
        {"[" NORMED("filters: 18, kernel: 1") NORMED("filters: 18, groups: 18")
             NORMED("filters: 5, kernel: 1") CLASSIFIER,
         6, 5},
        {"[" NORMED("filters: 4, kernel: 1") "conv_transpose: {filters: 5, kernel: 2, stride: 2}, "
                                             "batch_norm, " CLASSIFIER,
         5, 3},
        // Means that are hundreds of times the spread, where plain sums of squares would lose the variance.
        {"[scale: 0.003, " NORMED("filters: 16, kernel: 1") "scale: 0.003, " NORMED("filters: 16, padding: 1")
             CLASSIFIER,
         8, 2},
    };
    for (int i = 0; i < COUNT_OF(models); i++)
        assert_int_equal(check_model(models[i]).totals, models[i].count);
}

#define STEM "[conv: {filters: 35, kernel: 1}, "
#define WINOGRAD "conv: {filters: 35, padding: 1}, "

static void norms_are_applied_by_the_ops_that_read_them(void **state) {
    (void)state;
    static const FusedModel models[] = {
        {STEM "batch_norm, relu, " WINOGRAD "batch_norm, relu, " WINOGRAD CLASSIFIER, 7, 2},
        {STEM WINOGRAD "relu, batch_norm, " WINOGRAD "relu, batch_norm, max_pool: 2, " CLASSIFIER, 7, 2},
        {STEM "batch_norm, relu, max_pool: {kernel: 3, stride: 2, padding: 1}, " CLASSIFIER, 7, 1},
        {STEM "batch_norm, relu, avg_pool: {kernel: 3, stride: 2, padding: 1}, " CLASSIFIER, 7, 1},
        {STEM "batch_norm, relu, conv: {filters: 33, padding: 1, stride: 2}, batch_norm, " CLASSIFIER, 16, 1},
        {STEM "batch_norm, relu, conv: {filters: 17, kernel: 5, padding: 2}, batch_norm, " CLASSIFIER, 7, 1},
        {STEM "batch_norm, relu, conv: {filters: 17, padding: 2, dilation: 2}, batch_norm, " CLASSIFIER, 8,
         1},
        {STEM "batch_norm, relu, " WINOGRAD "batch_norm, " CLASSIFIER, 2, 1},
        {STEM "batch_norm, relu, conv: {filters: 17, padding: 1, lr_scale: 0}, batch_norm, " CLASSIFIER, 7,
         1},
        // The shortcut needs the first norm's result.
        {STEM "batch_norm, relu, residual: [" WINOGRAD "batch_norm, relu, " WINOGRAD
              "batch_norm], relu, " CLASSIFIER,
         7, 1},
        {STEM "batch_norm, residual: {body: [" WINOGRAD "], shortcut: [" WINOGRAD "]}, " CLASSIFIER, 7, 1},
        {STEM "batch_norm, silu, " WINOGRAD "batch_norm, relu, conv: {filters: 5, kernel: 1}, " CLASSIFIER, 7,
         0},
    };
    for (int i = 0; i < COUNT_OF(models); i++)
        assert_int_equal(check_model(models[i]).deferred, models[i].count);
}

#define THIN_STEM "[conv: {filters: 17, kernel: 1}, "
#define THIN(options) "conv: {filters: 17, " options "}, "

// The images have more tiles than channels, and enough for two threads.
static void convolutions_run_the_ops_before_them_as_prologues(void **state) {
    (void)state;
    static const FusedModel models[] = {
        {THIN_STEM "batch_norm, relu, max_pool: 2, " THIN("padding: 1") "max_pool: 2, " CLASSIFIER, 37, 2},
        {THIN_STEM "avg_pool: {kernel: 3, stride: 1}, " THIN("kernel: 5") "batch_norm, silu, " CLASSIFIER, 21,
         2},
        {THIN_STEM "batch_norm, silu, " THIN("padding: 2, dilation: 2") "batch_norm, " CLASSIFIER, 19, 2},
        {THIN_STEM "batch_norm, gelu, " THIN("padding: 1") CLASSIFIER, 19, 1},
        {THIN_STEM "batch_norm, relu, residual: [" THIN("padding: 1") "batch_norm], relu, " THIN("padding: 1")
             CLASSIFIER,
         19, 3},
        // The convolution adds its own input, which it would read too soon.
        {THIN_STEM "max_pool: {kernel: 2, stride: 1}, residual: [" THIN("padding: 1") "], " CLASSIFIER, 20,
         0},
        // Only the shortcut reads the last line.
        {STEM "batch_norm, silu, residual: {body: [conv: {filters: 32, stride: 2}], "
              "shortcut: [conv: {filters: 32, kernel: 4, stride: 2}]}, " CLASSIFIER,
         26, 1},
    };
    for (int i = 0; i < COUNT_OF(models); i++)
        assert_int_equal(check_model(models[i]).prologues, models[i].count);
}

static void random_models_keep_their_bits_under_any_budget(void **state) {
    (void)state;
    Backend *backend = open_cpu();
    int repeating = 0;
    for (uint64_t seed = 0; seed < MODELS; seed++) {
        Trial trial = {0};
        Program program;
        Memory plain, again;
        CallOrder order;
        build_trial(&trial, random_bits(1, seed));
        assert_ok(program_compile(&program, &trial.graph, backend));
        run_program(&trial, &program, &plain);
        const int64_t before = program.arena_bytes;
        assert_ok(recompute_choose(&trial.pool, &program.list, &trial.graph, random_below(2, seed, before), 2,
                                   &order) &&
                  recompute_apply(&program, &trial.graph, &order));
        run_program(&trial, &program, &again);
        check_same_bits(&trial, &plain, &again);
        repeating += order.extra_work > 0;
        program_free(&program);
        pool_free(&trial.pool);
    }
    assert_in_range(repeating, MODELS / 10, MODELS); // most are too shallow to gain
    backend->close(backend);
}

// The forward and backward ops of a model for a batch of that shape.
static void differentiate_model(Graph *graph, const char *text, Shape batch) {
    Model model = {{graph->pool}};
    Tensor *counterparts[64] = {graph_tensor(graph, (Tensor){batch, .storage = STORAGE_BATCH})};
    batch.dims[0] = 1;
    build_model(&model, text, batch, (Shape)DIMS(1, CLASSES));
    assert_ok(graph_instantiate(graph, &model.graph, true, counterparts));
    Tensor *output = counterparts[model.graph.outputs[0]->id];
    assert_ok(
        graph_differentiate(graph, &(Seed){output, graph_tensor(graph, tensor_like(output))}, 1, false));
}

static void residual_blocks_need_no_pass_of_their_own(void **state) {
    (void)state;
    static const char text[] =
        "[dense: 8, relu, residual: [dense: 8, batch_norm, relu, dense: 8, batch_norm], relu, dense: 3]";
    Pool pool = {0};
    Graph graph = {&pool};
    differentiate_model(&graph, text, (Shape)DIMS(BATCH, 4));
    assert_ok(graph_fuse(&graph));
    assert_int_equal(graph.op_count, 12);
    for (int i = 0; i < graph.op_count; i++)
        assert_ptr_not_equal(graph.ops[i].type, &pointwise_op);
    pool_free(&pool);
}

static void a_norm_takes_in_the_gradients_of_squeeze_and_excite(void **state) {
    (void)state;
    Pool pool = {0};
    Graph graph = {&pool};
    differentiate_model(&graph, "[conv: 6, " EXCITED_NORM ", flatten, dense: 3]",
                        (Shape)DIMS(BATCH, 5, 5, 2));
    assert_ok(graph_fuse_norms(&graph) && graph_fuse(&graph));
    int fused = 0;
    for (const Op *op = graph.ops; op < graph.ops + graph.op_count; op++) {
        fused += op->type == &activated_norm_backward_op && op->in[ACTIVATED_SCALE];
        assert_ptr_not_equal(op->type, &pooling_backward_op);
        assert_false(op->type == &pointwise_op && op->out[0]->shape.rank == 4);
    }
    assert_int_equal(fused, 1);
    pool_free(&pool);
}

static void an_output_is_neither_fused_away_nor_overwritten(void **state) {
    (void)state;
    Pool pool = {0};
    Model model = {{&pool}};
    build_model(&model, "[dense: 8, tanh, dense: 8, tanh, dense: 8, tanh, dense: 3]", (Shape)DIMS(1, 4),
                (Shape)DIMS(1, 3));
    Graph *graph = &model.graph;
    model.results->tensor->storage = STORAGE_BATCH;
    Tensor *kept = graph->ops[0].out[0];
    Backend *backend = open_cpu();
    Program program;
    assert_ok(graph_add_output(graph, kept) && program_compile(&program, graph, backend));
    assert_ptr_equal(graph->ops[0].out[0], kept);
    assert_int_equal(graph->ops[0].activation.kind, ACTIVATION_NONE);
    for (const Op *op = graph->ops + 1; op < graph->ops + graph->op_count; op++)
        assert_true(op->out[0]->offset >= kept->offset + tensor_bytes(kept) ||
                    op->out[0]->offset + tensor_bytes(op->out[0]) <= kept->offset);
    program_free(&program);
    backend->close(backend);
    pool_free(&pool);
}

static void parameters_are_aligned_and_counted_without_their_padding(void **state) {
    (void)state;
    Pool pool = {0};
    Model model = {{&pool}};
    build_model(&model, "[dense: 7, batch_norm, dense: 999, dense: 3]", (Shape)DIMS(1, 5), (Shape)DIMS(1, 3));
    assert_int_equal(model.parameter_values, 6 * 7 + 2 * 7 + 8 * 999 + 1000 * 3);
    int64_t end = 0;
    for (const Parameter *own = model.parameters; own < model.parameters + model.parameter_count; own++) {
        if (own->tensor->storage != STORAGE_PARAMETERS)
            continue;
        assert_int_equal(own->tensor->offset, end);
        assert_int_equal(own->tensor->offset % (tensor_count(own->tensor) < 4096 ? 32 : 256), 0);
        end += own->room * (int64_t)sizeof(float);
    }
    assert_int_equal(end, model.values[STORAGE_PARAMETERS] * (int64_t)sizeof(float));
    pool_free(&pool);
}

// Branches are linked by what ops declare, so a write that is not declared would be a race.
static void ops_write_only_the_inputs_that_they_declare(void **state) {
    (void)state;
    if (is_sanitized()) // test_ops runs the same references on the same samples
        skip();
    for (const OpType *const *type = op_types; *type; type++)
        for (int index = 0; index < (*type)->sample_count * CASE_VARIANTS; index++) {
            Pool pool = {0};
            Graph graph = {&pool};
            OpCase test;
            const void *before[OP_INPUTS] = {0};
            size_t bytes[OP_INPUTS] = {0};
            assert_ok(
                op_case_build(&graph, *type, index / CASE_VARIANTS, index % CASE_VARIANTS, DTYPE_F32, &test));
            if (test.op.type && op_flops(&test.op) < 1e6) {
                for (int i = 0; i < OP_INPUTS; i++) {
                    const Tensor *input = op_writes(&test.op, i) ? NULL : test.op.in[i];
                    if (!input)
                        continue;
                    bytes[i] = float_type_of(input).bytes ? (size_t)tensor_count(input) * sizeof(double)
                                                          : (size_t)tensor_bytes(input);
                    before[i] = pool_copy(&pool, test.data.in[i], bytes[i]);
                }
                assert_ok(op_case_run_reference(&pool, &test));
            }
            for (int i = 0; i < OP_INPUTS; i++)
                assert_ok(!before[i] || memcmp(before[i], test.data.in[i], bytes[i]) == 0 ||
                          fail("%s changes in[%d]", test.op.type->name, i));
            pool_free(&pool);
        }
}

static bool build_on_text_and_image(Model *model, const char *text) {
    const ModelConfig config = {.model =
                                    yaml_read((Document){model->graph.pool, "model"}, text, strlen(text))};
    model->vocabulary = 9;
    assert_ok(config.model && model_add_input(model, "text", (Tensor){DIMS(1, 4), DTYPE_I32}) &&
              model_add_input(model, "image", (Tensor){DIMS(1, 2, 2, 6)}));
    assert_ok(model->lengths = graph_tensor(&model->graph, (Tensor){DIMS(1), DTYPE_I32}));
    model->classes = CLASSES;
    return model_build(model, &config, &(WantedOutput){.shape = DIMS(1, CLASSES)}, 1);
}

// Both sequences have 4 steps, so that only where they come from tells them apart.
static void only_a_text_is_padded(void **state) {
    (void)state;
    Pool pool = {0};
    Model model = {.graph.pool = &pool};
    assert_ok(build_on_text_and_image(
        &model, "[embedding: {size: 6, from: text}, last: {as: words}, to_sequence: {from: image}, "
                "attention: 2, gru: 6, conv: {filters: 6, padding: 1}, batch_norm, last: {as: pixels}, "
                "add: {from: [words, pixels]}, dense: 3]"));
    assert_int_equal(span_readers(graph_span(&model.graph), model.lengths), 1);
    assert_false(build_on_text_and_image(
        &(Model){.graph.pool = &pool},
        "[embedding: {size: 6, from: text, as: words}, to_sequence: {from: image, as: pixels}, "
        "add: {from: [pixels, words]}, last, dense: 3]"));
    pool_free(&pool);
}

int test_graph(void) {
    const struct CMUnitTest graph[] = {
        cmocka_unit_test(random_models_get_right_gradients),
        cmocka_unit_test(norms_get_right_totals_from_the_ops_beside_them),
        cmocka_unit_test(norms_are_applied_by_the_ops_that_read_them),
        cmocka_unit_test(convolutions_run_the_ops_before_them_as_prologues),
        cmocka_unit_test(random_models_keep_their_bits_under_any_budget),
        cmocka_unit_test(residual_blocks_need_no_pass_of_their_own),
        cmocka_unit_test(a_norm_takes_in_the_gradients_of_squeeze_and_excite),
        cmocka_unit_test(an_output_is_neither_fused_away_nor_overwritten),
        cmocka_unit_test(parameters_are_aligned_and_counted_without_their_padding),
        cmocka_unit_test(only_a_text_is_padded),
        cmocka_unit_test(ops_write_only_the_inputs_that_they_declare),
    };
    return cmocka_run_group_tests(graph, NULL, NULL);
}
