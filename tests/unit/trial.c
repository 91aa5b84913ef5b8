#include "tests/unit/trial.h"

#include <math.h>
#include <string.h>

#include "core/base/random.h"
#include "core/config/yaml.h"
#include "core/graph/op_case.h"
#include "core/ops/deferred_norm.h"
#include "tests/unit/unit.h"

static const StepValues step_values = {.random_key = 7};

void build_model(Model *model, const char *text, Shape input, Shape output) {
    const ModelConfig config = {.model =
                                    yaml_read((Document){model->graph.pool, "model"}, text, strlen(text))};
    assert_ok(config.model && model_add_input(model, "input", (Tensor){input}));
    model->classes = CLASSES;
    assert_ok(model_build(model, &config, &(WantedOutput){.shape = output}, 1));
}

static int64_t storage_values(const Trial *trial) {
    return max64(trial->model.values[STORAGE_PARAMETERS], max64(trial->input_values, 1000));
}

void trial_build(Trial *trial, const char *text, Shape image, uint64_t key) {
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

double trial_run_reference(Trial *trial) {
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

double trial_gradient_length(const Trial *trial) {
    double squares = 0;
    for (int64_t i = 0; i < trial->model.values[STORAGE_PARAMETERS]; i++)
        squares += pow(trial->values[STORAGE_GRADIENTS][i], 2);
    return sqrt(squares);
}

void trial_run_program(Trial *trial, Program *program, Memory *memory) {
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

static Fusions count_fusions(const CallList *list) {
    Fusions found = {0};
    for (const Call *call = list->calls; call < list->calls + list->count; call++) {
        found.totals += call->op->out[OP_TOTALS] != NULL;
        found.deferred += call->op->type == &deferred_norm_op;
        found.prologues += call->is_prologue;
    }
    return found;
}

void trial_check_same_bits(const Trial *trial, const Memory *one, const Memory *other) {
    for (Storage storage = STORAGE_PARAMETERS; storage < STORAGE_COUNT; storage++)
        assert_memory_equal(one->base[storage], other->base[storage],
                            (size_t)storage_values(trial) * sizeof(float));
}

double trial_run_compiled(Trial *trial, Backend *backend, Fusions *found) {
    Program program;
    Memory memory, without_prologues;
    assert_ok(program_compile(&program, &trial->graph, backend));
    trial_run_program(trial, &program, &memory);
    *found = count_fusions(&program.list);
    if (found->prologues) {
        program.saves_memory = true;
        assert_ok(program_plan(&program, &trial->graph) && !count_fusions(&program.list).prologues);
        trial_run_program(trial, &program, &without_prologues);
        trial_check_same_bits(trial, &memory, &without_prologues);
    }
    double distance = 0;
    for (int64_t i = 0; i < trial->model.values[STORAGE_PARAMETERS]; i++)
        distance +=
            pow(((const float *)memory.base[STORAGE_GRADIENTS])[i] - trial->values[STORAGE_GRADIENTS][i], 2);
    program_free(&program);
    return sqrt(distance);
}
