// Autodiff, fusion and the memory plan on seeded random models. The compiled program must give the gradients
// of the plain op list run by reference kernels, and those must agree with differences.
#include "tests/unit/unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/base/random.h"
#include "core/config/yaml.h"
#include "core/graph/op_case.h"
#include "core/graph/program.h"
#include "core/layers/model.h"
#include "core/ops/pointwise.h"
#include "kernels/cpu/cpu.h"

enum { MODELS = 150, BATCH = 5, CLASSES = 3 };

static const StepValues step_values = {.random_key = 7};

// Layers that keep a 4x4x6 image's shape, so that any of them may follow any other.
static void write_layers(FILE *out, uint64_t key, int depth) {
    static const char *const layers[] = {"conv: {filters: 6, padding: 1}",
                                         "conv: {filters: 6, kernel: 1, lr_scale: 0}",
                                         "batch_norm",
                                         "tanh",
                                         "gelu",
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
    double *values[STORAGE_COUNT]; // outside the arena
} Trial;

static void build_trial(Trial *trial, uint64_t key) {
    char text[1 << 14] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    fputc('[', out);
    write_layers(out, key, 0);
    fputs(", flatten, residual: [tanh], dense: $classes]", out);
    fclose(out);
    Pool *pool = trial->model.graph.pool = trial->graph.pool = &trial->pool;
    ModelSource source = {yaml_read((Document){pool, "random"}, text, strlen(text)), .classes = CLASSES};
    Tensor *input = graph_tensor(&trial->model.graph, (Tensor){DIMS(1, 4, 4, 6)});
    assert_ok(source.model && input && model_build(&trial->model, &source, input));
    Tensor **counterparts = POOL_NEW(pool, Tensor *, trial->model.graph.tensor_count);
    assert_ok(counterparts);
    counterparts[input->id] =
        graph_tensor(&trial->graph, (Tensor){DIMS(BATCH, 4, 4, 6), .storage = STORAGE_CONSTANTS});
    trial->output_gradient =
        graph_tensor(&trial->graph, (Tensor){DIMS(BATCH, CLASSES), .storage = STORAGE_METRICS});
    assert_ok(graph_instantiate(&trial->graph, &trial->model.graph, true, counterparts));
    trial->output = counterparts[trial->model.output->id];
    assert_ok(graph_differentiate(&trial->graph, trial->output, trial->output_gradient, false));
    for (Storage storage = STORAGE_PARAMETERS; storage < STORAGE_COUNT; storage++) {
        int64_t count = max64(trial->model.values[STORAGE_PARAMETERS], 1000);
        assert_ok(trial->values[storage] = POOL_NEW(pool, double, count));
        for (int64_t i = 0; storage != STORAGE_GRADIENTS && i < count; i++)
            trial->values[storage][i] = (float)(random_unit(key + storage, (uint64_t)i) - 0.5);
    }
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

// Returns the gradient's length.
static double check_against_differences(Trial *trial) {
    const double nudge = 1e-6;
    double *parameters = trial->values[STORAGE_PARAMETERS], expected = 0, size = 0, sides[3];
    for (int side = 0; side < 3; side++) { // up, down, and back to the start
        for (const Parameter *own = trial->model.parameters;
             own < trial->model.parameters + trial->model.parameter_count; own++)
            for (int64_t i = 0; own->tensor->trainable && i < tensor_count(own->tensor); i++) {
                int64_t at = own->tensor->offset / (int64_t)sizeof(float) + i;
                parameters[at] += (side == 1 ? -2 : 1) * nudge * (random_unit(1, (uint64_t)at) - 0.5);
            }
        sides[side] = run_reference(trial);
    }
    for (int64_t i = 0; i < trial->model.values[STORAGE_PARAMETERS]; i++) {
        expected += trial->values[STORAGE_GRADIENTS][i] * (random_unit(1, (uint64_t)i) - 0.5);
        size += pow(trial->values[STORAGE_GRADIENTS][i], 2);
    }
    assert_true(fabs((sides[0] - sides[1]) / (2 * nudge) - expected) <= 1e-6 * sqrt(size));
    return sqrt(size);
}

// The distance from the compiled program's gradients to the reference's.
static double run_compiled(Trial *trial, Backend *backend) {
    Program program;
    assert_ok(program_compile(&program, &trial->graph, backend, NULL));
    Memory memory = {{[STORAGE_ARENA] = backend->allocate(backend, program.arena_bytes),
                      [STORAGE_BATCH] = (void *)&step_values}};
    int64_t parameters = trial->model.values[STORAGE_PARAMETERS], count = max64(parameters, 1000);
    assert_ok(memory.base[STORAGE_ARENA]);
    memset(memory.base[STORAGE_ARENA], 0xff, (size_t)program.arena_bytes);
    for (Storage storage = STORAGE_PARAMETERS; storage < STORAGE_COUNT; storage++) {
        float *values = memory.base[storage] = POOL_NEW(&trial->pool, float, count);
        for (int64_t i = 0; values && storage != STORAGE_GRADIENTS && i < count; i++)
            values[i] = (float)trial->values[storage][i];
    }
    assert_ok(memory.base[STORAGE_GRADIENTS] && program_run(&program, &memory));
    double distance = 0;
    for (int64_t i = 0; i < parameters; i++)
        distance +=
            pow(((const float *)memory.base[STORAGE_GRADIENTS])[i] - trial->values[STORAGE_GRADIENTS][i], 2);
    backend->release(backend, memory.base[STORAGE_ARENA], program.arena_bytes);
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
        double size = check_against_differences(&trial), distance = run_compiled(&trial, backend);
        assert_ok(distance <= 1e-4 * size || fail("model %d is off by %g of %g", (int)seed, distance, size));
        pool_free(&trial.pool);
    }
    backend->close(backend);
}

static void residual_blocks_need_no_pass_of_their_own(void **state) {
    (void)state;
    static const char text[] =
        "[dense: 8, relu, residual: [dense: 8, batch_norm, relu, dense: 8, batch_norm], relu, dense: 3]";
    Pool pool = {0};
    Model model = {{&pool}};
    Graph graph = {&pool};
    Tensor *counterparts[64] = {graph_tensor(&graph, (Tensor){DIMS(BATCH, 4), .storage = STORAGE_BATCH})};
    ModelSource source = {yaml_read((Document){&pool, "model"}, text, strlen(text)), .classes = CLASSES};
    assert_ok(model_build(&model, &source, graph_tensor(&model.graph, (Tensor){DIMS(1, 4)})));
    assert_ok(graph_instantiate(&graph, &model.graph, true, counterparts));
    Tensor *output = counterparts[model.output->id];
    assert_ok(graph_differentiate(&graph, output, graph_tensor(&graph, tensor_like(output)), false) &&
              graph_fuse(&graph));
    assert_int_equal(graph.op_count, 12);
    for (int i = 0; i < graph.op_count; i++)
        assert_ptr_not_equal(graph.ops[i].type, &pointwise_op);
    pool_free(&pool);
}

int test_graph(void) {
    const struct CMUnitTest graph[] = {
        cmocka_unit_test(random_models_get_right_gradients),
        cmocka_unit_test(residual_blocks_need_no_pass_of_their_own),
    };
    return cmocka_run_group_tests(graph, NULL, NULL);
}
