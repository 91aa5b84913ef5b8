// Autodiff, fusion and the memory plan on seeded random models. The compiled program must give the gradients
// of the plain op list run by reference kernels, and those must agree with differences.
#include "tests/unit/unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/base/random.h"
#include "core/config/yaml.h"
#include "core/graph/op_case.h"
#include "core/graph/recompute.h"
#include "kernels/cpu/cpu.h"
#include "tests/unit/trial.h"

enum { MODELS = 150 };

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

static void build_random_trial(Trial *trial, uint64_t key) {
    char text[1 << 14] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    fputc('[', out);
    write_layers(out, key, 0);
    fputs(", flatten, residual: [tanh], dense: $classes]", out);
    fclose(out);
    trial_build(trial, text, (Shape)DIMS(1, 4, 4, 6), key);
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
        sides[side] = trial_run_reference(trial);
    }
    for (int64_t i = 0; i < trial->model.values[STORAGE_PARAMETERS]; i++)
        expected += trial->values[STORAGE_GRADIENTS][i] * (random_unit(1, (uint64_t)i) - 0.5);
    assert_true(fabs((sides[0] - sides[1]) / (2 * nudge) - expected) <= 1e-6 * trial_gradient_length(trial));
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
        build_random_trial(&trial, random_bits(0, seed));
        check_against_differences(&trial);
        const double size = trial_gradient_length(&trial),
                     distance = trial_run_compiled(&trial, backend, &(Fusions){0});
        assert_ok(distance <= 1e-4 * size || fail("model %d is off by %g of %g", (int)seed, distance, size));
        pool_free(&trial.pool);
    }
    backend->close(backend);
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
        build_random_trial(&trial, random_bits(1, seed));
        assert_ok(program_compile(&program, &trial.graph, backend));
        trial_run_program(&trial, &program, &plain);
        const int64_t before = program.arena_bytes;
        assert_ok(recompute_choose(&trial.pool, &program.list, &trial.graph, random_below(2, seed, before), 2,
                                   &order) &&
                  recompute_apply(&program, &trial.graph, &order));
        trial_run_program(&trial, &program, &again);
        trial_check_same_bits(&trial, &plain, &again);
        repeating += order.extra_work > 0;
        program_free(&program);
        pool_free(&trial.pool);
    }
    assert_in_range(repeating, MODELS / 10, MODELS); // most are too shallow to gain
    backend->close(backend);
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
        cmocka_unit_test(random_models_keep_their_bits_under_any_budget),
        cmocka_unit_test(an_output_is_neither_fused_away_nor_overwritten),
        cmocka_unit_test(parameters_are_aligned_and_counted_without_their_padding),
        cmocka_unit_test(only_a_text_is_padded),
        cmocka_unit_test(ops_write_only_the_inputs_that_they_declare),
    };
    return cmocka_run_group_tests(graph, NULL, NULL);
}
