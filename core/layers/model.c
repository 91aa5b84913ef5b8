#include "core/layers/model.h"

#include <assert.h>
#include <string.h>

bool model_add_input(Model *model, const char *name, Tensor description) {
    assert(model->result_count == model->input_count);
    const Result input = {.name = name, .tensor = graph_tensor(&model->graph, description)};
    model->input_count++;
    return input.tensor && POOL_APPEND(model->graph.pool, model->results, model->result_count, input);
}

Tensor *model_find_result(const Model *model, const char *name) {
    Tensor *of_layer = NULL;
    for (const Result *result = model->results + model->result_count - 1; result >= model->results;
         result--) {
        if (strcmp(result->name, name) != 0)
            continue;
        if (!result->is_layer)
            return result->tensor;
        of_layer = of_layer ? of_layer : result->tensor;
    }
    if (model->input_count == 1 && strcmp(name, "input") == 0)
        return model->results->tensor;
    if (of_layer)
        return of_layer;
    Suggestion suggestion = {.given = name};
    for (int layers = 0; layers < 2; layers++)
        for (const Result *result = model->results; result < model->results + model->result_count; result++)
            if (result->is_layer == layers)
                suggestion_offer(&suggestion, result->name);
    refuse("there is no result called '%.100s'; as: NAME names the result of an earlier layer", name);
    suggestion_append(&suggestion);
    return NULL;
}
