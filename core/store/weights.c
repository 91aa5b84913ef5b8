#include "core/store/weights.h"

#include <string.h>

#include "core/engine/state.h"

enum { PIECE_VALUES = 1 << 16 };

// A parameter's own values, or one of the optimizer's arrays for it.
typedef enum { VALUES, FIRST_MOMENT, SECOND_MOMENT, AVERAGE, ARRAY_COUNT } Array;

typedef struct {
    Engine *engine;
    const Safetensors *stored;
    SafetensorsWriter *writer;
    const Node *skip;
    int copy;
    bool as_validated; // averages, where there are any, go under the names of the values
    bool diverged;
    uint64_t seed;
    const float *given; // a whole parameter, in the file's order

    // The piece in hand: whole filters, as `values` in our order and `stored_values` in the file's.
    const Parameter *parameter;
    const char *name;
    Storage storage;
    int64_t first, count;
    float *values, *stored_values;
} Transfer;

static Storage storage_of(const Engine *engine, const Parameter *parameter, Array array) {
    const Storage storages[ARRAY_COUNT] = {parameter->tensor->storage, STORAGE_FIRST_MOMENT,
                                           STORAGE_SECOND_MOMENT,
                                           engine_validated(engine, parameter->tensor->storage)};
    return storages[array];
}

static bool has_array(const Engine *engine, const Parameter *parameter, Array array) {
    if (array == VALUES || array == AVERAGE)
        return array == VALUES || engine->bytes[STORAGE_AVERAGE_PARAMETERS];
    return parameter->tensor->trainable && engine->bytes[storage_of(engine, parameter, array)];
}

static const char *stored_name(Pool *pool, const Parameter *parameter, Array array) {
    static const char *const prefixes[ARRAY_COUNT] = {"", "state.first_moment.", "state.second_moment.",
                                                      "state.average."};
    return pool_format(pool, "%s%s", prefixes[array], parameter->name);
}

static int64_t filter_size(const Tensor *tensor) {
    return tensor->shape.rank == 4 ? tensor_count(tensor) / tensor->shape.dims[0] : 1;
}

static void reorder(Transfer *transfer, bool to_stored) {
    const Tensor *tensor = transfer->parameter->tensor;
    const float *from = to_stored ? transfer->values : transfer->stored_values;
    float *to = to_stored ? transfer->stored_values : transfer->values;
    if (tensor->shape.rank != 4) {
        memcpy(to, from, (size_t)transfer->count * sizeof *to);
        return;
    }
    int64_t size = filter_size(tensor),
            columns = to_stored ? tensor_width(tensor) : size / tensor_width(tensor);
    int64_t rows = size / columns;
    for (int64_t start = 0; start < transfer->count; start += size)
        for (int64_t column = 0; column < columns; column++)
            for (int64_t row = 0; row < rows; row++)
                to[start + column * rows + row] = from[start + row * columns + column];
}

static bool each_piece(Transfer *transfer, Array array, bool (*move)(Transfer *)) {
    const Tensor *tensor = transfer->parameter->tensor;
    int64_t total = tensor_count(tensor), size = min64(total, round_up(PIECE_VALUES, filter_size(tensor)));
    Pool pool = {0};
    transfer->name = stored_name(&pool, transfer->parameter, array);
    transfer->storage =
        storage_of(transfer->engine, transfer->parameter, transfer->as_validated ? AVERAGE : array);
    transfer->values = POOL_NEW(&pool, float, size);
    transfer->stored_values = POOL_NEW(&pool, float, size);
    bool ok = transfer->name && transfer->values && transfer->stored_values;
    for (transfer->first = 0; ok && transfer->first < total; transfer->first += size) {
        transfer->count = min64(size, total - transfer->first);
        ok = move(transfer);
    }
    pool_free(&pool);
    return ok;
}

bool weights_skip(const Node *skip, const char *name) {
    for (int i = 0; skip && i < skip->count; i++)
        if (name_is_under(name, skip->items[i]->text))
            return true;
    return false;
}

static bool each_array(Transfer *transfer, Range arrays, bool (*move)(Transfer *)) {
    const Model *model = &transfer->engine->network.model;
    for (Array array = (Array)arrays.begin; array < arrays.end; array++)
        for (int i = 0; i < model->parameter_count; i++) {
            transfer->parameter = &model->parameters[i];
            if (transfer->parameter->copy == transfer->copy &&
                has_array(transfer->engine, transfer->parameter, array) &&
                !weights_skip(transfer->skip, transfer->parameter->name) &&
                !each_piece(transfer, array, move))
                return false;
        }
    return true;
}

static StatePiece piece_in_hand(const Transfer *transfer) {
    return (StatePiece){
        transfer->storage, transfer->parameter, {transfer->first, transfer->first + transfer->count}};
}

static bool to_device(const Transfer *transfer) {
    return state_write(transfer->engine, piece_in_hand(transfer), transfer->values);
}

static bool initialise_piece(Transfer *transfer) {
    parameter_initial_values(transfer->parameter, transfer->seed, transfer->first, transfer->count,
                             transfer->values);
    return to_device(transfer);
}

bool weights_initialise(Engine *engine, uint64_t seed) {
    return each_array(&(Transfer){.engine = engine, .seed = seed}, (Range){VALUES, FIRST_MOMENT},
                      initialise_piece);
}

bool weights_initialise_one(Engine *engine, const Parameter *parameter, uint64_t seed) {
    return each_piece(&(Transfer){.engine = engine, .seed = seed, .parameter = parameter}, VALUES,
                      initialise_piece);
}

static bool check_stored(const Safetensors *stored, const char *name, const Tensor *tensor) {
    const StoredTensor *found = safetensors_find(stored, name);
    if (!found) {
        Suggestion suggestion = {.given = name};
        for (int i = 0; i < stored->count; i++)
            if (!starts_with(stored->tensors[i].name, "state."))
                suggestion_offer(&suggestion, stored->tensors[i].name);
        return refuse("%s has no tensor '%s' (the nearest is '%.200s')", stored->file.path, name,
                      suggestion.nearest ? suggestion.nearest : "");
    }
    const Shape wanted = shape_in_pytorch(tensor->shape);
    return safetensors_check_floats(stored, found, wanted.rank, wanted.dims);
}

static bool load_piece(Transfer *transfer) {
    if (!check_stored(transfer->stored, transfer->name, transfer->parameter->tensor) ||
        !safetensors_read_floats(transfer->stored, safetensors_find(transfer->stored, transfer->name),
                                 piece_in_hand(transfer).values, transfer->stored_values))
        return false;
    reorder(transfer, false);
    return to_device(transfer);
}

static bool set_piece(Transfer *transfer) {
    memcpy(transfer->stored_values, transfer->given + transfer->first,
           (size_t)transfer->count * sizeof(float));
    reorder(transfer, false);
    return to_device(transfer);
}

bool weights_set(Engine *engine, const Parameter *parameter, const float *values) {
    return each_piece(&(Transfer){.engine = engine, .given = values, .parameter = parameter}, VALUES,
                      set_piece);
}

bool weights_check_skipped(const Model *model, const Node *name) {
    Suggestion suggestion = {.given = name->text};
    for (int i = 0; i < model->parameter_count; i++)
        if (name_is_under(model->parameters[i].name, name->text))
            return true;
    for (int i = 0; i < model->layer_count; i++)
        if (model->layers[i].parameters)
            suggestion_offer(&suggestion, model->layers[i].name);
    node_refuse(name, "no tensor is under '%.200s'", name->text);
    return suggestion_append(&suggestion);
}

// What a file holds beside the weights of its model.
static bool is_passed_over(const Node *skip, const char *name) {
    return starts_with(name, "state.") || ends_with(name, "num_batches_tracked") || weights_skip(skip, name);
}

static bool check_all_used(const Model *model, const Safetensors *stored, const Node *skip) {
    Pool pool = {0};
    bool *used = POOL_NEW(&pool, bool, stored->count), ok = used != NULL;
    for (int i = 0; ok && i < model->parameter_count; i++) {
        const StoredTensor *found = safetensors_find(stored, model->parameters[i].name);
        if (found)
            used[found - stored->tensors] = true;
    }
    for (int i = 0; ok && i < stored->count; i++) {
        const char *name = stored->tensors[i].name;
        if (!used[i] && !is_passed_over(skip, name))
            ok = refuse("%s has a tensor '%.200s' that the model lacks", stored->file.path, name);
    }
    pool_free(&pool);
    return ok;
}

static bool fits(const Safetensors *stored, const Parameter *parameter) {
    const StoredTensor *found = safetensors_find(stored, parameter->name);
    const Shape wanted = shape_in_pytorch(parameter->tensor->shape);
    bool same = found && found->rank == wanted.rank;
    for (int axis = 0; same && axis < wanted.rank; axis++)
        same = found->dims[axis] == wanted.dims[axis];
    return same;
}

// Skipping suits a new head or stem, or a network that is built around the file's. Where the two differ all
// through, it would leave layers that were never trained to work together.
static void advise_on_misfits(const Model *model, const Safetensors *stored, const Node *skip) {
    enum { FEW = 4 }; // two layers' weights and biases
    int wanted = 0, offered = 0, fitting = 0, stretches = 0;
    bool fits_a_layer = false, last_fitted = false;
    for (const Parameter *own = model->parameters; own < model->parameters + model->parameter_count; own++) {
        if (weights_skip(skip, own->name))
            continue;
        const bool fitted = fits(stored, own);
        wanted++;
        fitting += fitted;
        stretches += fitted && !last_fitted;
        fits_a_layer |= fitted && own->tensor->shape.rank > 1; // a bias may well fit by chance
        last_fitted = fitted;
    }
    for (int i = 0; i < stored->count; i++)
        offered += !is_passed_over(skip, stored->tensors[i].name);
    if (fitting == wanted && fitting == offered) // the fault is a tensor's type
        return;
    if (fits_a_layer && offered - fitting <= max64(FEW, offered / 4) &&
        (stretches == 1 || wanted - fitting <= FEW))
        error_advise("; to start a run without some layers, use weights: {from: FILE, skip: [NAME]}");
    else
        error_advise(
            ". The model has %d tensors and the file %d, and %d match in name and shape, so these are "
            "weights of another architecture, or under other names; use the model that they were "
            "trained in, or weights for this one",
            wanted, offered, fitting);
}

bool weights_check(const Model *model, const Safetensors *stored, const Node *skip) {
    for (int i = 0; skip && i < skip->count; i++)
        if (!safetensors_has_under(stored, skip->items[i]->text) &&
            !weights_check_skipped(model, skip->items[i]))
            return false;
    bool ok = true;
    for (const Parameter *own = model->parameters; ok && own < model->parameters + model->parameter_count;
         own++)
        ok = weights_skip(skip, own->name) || check_stored(stored, own->name, own->tensor);
    if (ok && check_all_used(model, stored, skip))
        return true;
    advise_on_misfits(model, stored, skip);
    return false;
}

bool weights_load(Engine *engine, const Safetensors *stored, const Node *skip) {
    return weights_check(&engine->network.model, stored, skip) &&
           each_array(&(Transfer){engine, stored, .skip = skip}, (Range){VALUES, FIRST_MOMENT}, load_piece);
}

bool weights_load_copy(Engine *engine, const Safetensors *stored, int copy) {
    return weights_check(&engine->network.model, stored, NULL) &&
           each_array(&(Transfer){engine, stored, .copy = copy}, (Range){VALUES, FIRST_MOMENT}, load_piece);
}

bool weights_load_state(Engine *engine, const Safetensors *stored) {
    return each_array(&(Transfer){engine, stored}, (Range){FIRST_MOMENT, ARRAY_COUNT}, load_piece);
}

bool weights_load_validated(Engine *engine, const Safetensors *stored) {
    const Model *model = &engine->network.model;
    Pool pool = {0};
    const char *average = stored_name(&pool, model->parameters, AVERAGE);
    bool ok = average && weights_check(model, stored, NULL);
    const Array array = ok && safetensors_find(stored, average) ? AVERAGE : VALUES;
    for (int i = 0; ok && i < model->parameter_count; i++)
        ok = each_piece(&(Transfer){engine, stored, .parameter = &model->parameters[i]}, array, load_piece);
    pool_free(&pool);
    return ok;
}

bool weights_declare(const Engine *engine, SafetensorsWriter *writer, bool with_state) {
    Pool pool = {0};
    bool ok = true;
    for (Array array = VALUES; array < (with_state ? ARRAY_COUNT : FIRST_MOMENT); array++)
        for (int i = 0; ok && i < engine->network.model.parameter_count; i++) {
            const Parameter *parameter = &engine->network.model.parameters[i];
            const char *name = stored_name(&pool, parameter, array);
            Shape shape = shape_in_pytorch(parameter->tensor->shape);
            ok = name && (!has_array(engine, parameter, array) ||
                          safetensors_declare(writer, name, sizeof(float), shape.rank, shape.dims));
        }
    pool_free(&pool);
    return ok;
}

static bool write_piece(Transfer *transfer) {
    int64_t bytes = transfer->count * (int64_t)sizeof(float);
    if (!state_read(transfer->engine, piece_in_hand(transfer), transfer->values))
        return false;
    transfer->diverged = first_not_finite(transfer->values, transfer->count) >= 0;
    if (transfer->diverged)
        return fail("%s is no longer finite", transfer->name);
    reorder(transfer, true);
    return safetensors_append(transfer->writer, transfer->stored_values, bytes);
}

bool weights_write(Engine *engine, SafetensorsWriter *writer, bool with_state, bool *diverged) {
    Transfer transfer = {engine, .writer = writer, .as_validated = !with_state};
    bool ok = each_array(&transfer, (Range){VALUES, with_state ? ARRAY_COUNT : FIRST_MOMENT}, write_piece);
    *diverged = transfer.diverged;
    return ok;
}
