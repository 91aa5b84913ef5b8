// RetinaNet's head: one tower for classes and one for boxes, each run on every level of a feature pyramid.
#include "core/layers/layer.h"
#include "core/ops/concat.h"
#include "core/ops/conv.h"

typedef struct {
    Node *tower;
    int kernel, scales;
    double anchor_size;
    struct Ratios {
        double values[MOST_ANCHOR_SHAPES];
        int count;
    } ratios;
} DetectionHead;

static bool read_ratios(const Option *option, Node *node, void *value) {
    struct Ratios *ratios = value;
    const bool is_list = node->kind == NODE_LIST;
    ratios->count = is_list ? node->count : 1;
    if (ratios->count == 0 || ratios->count > MOST_ANCHOR_SHAPES)
        return node_refuse(node, "expected from 1 to %d numbers", MOST_ANCHOR_SHAPES);
    for (int i = 0; i < ratios->count; i++)
        if (!read_real(option, is_list ? node->items[i] : node, &ratios->values[i]))
            return false;
    return true;
}

static const Option options[] = {
    {OPTION(DetectionHead, tower, read_layers), NULL,
     "layers before the last convolution; all levels share their weights, but for batch norms",
     .forms = FORM_LAYERS},
    {OPTION(DetectionHead, kernel, read_int), "3", "of the last convolution; an odd number", .min = 1,
     .max = 31},
    {OPTION(DetectionHead, anchor_size, read_real), "4",
     "the side of a level's smallest anchors, in its cells", .min = 0.01, .max = 1000},
    {OPTION(DetectionHead, scales, read_int), "3", "sizes of anchor in each doubling", .min = 1,
     .max = MOST_ANCHOR_SHAPES},
    {OPTION(DetectionHead, ratios, read_ratios), "[0.5, 1, 2]", "heights of anchors over their widths",
     .min = 0.01, .max = 100, .forms = FORM_REAL | FORM_LIST},
    {0},
};

static bool check_options(const Layer *layer, const DetectionHead *head, int levels) {
    if (layer->model->detections)
        return refuse("a model can have only one; give it all the levels, as in from: [p3, p4, p5]");
    if (levels > MOST_LEVELS)
        return refuse("takes up to %d levels, but from names %d", MOST_LEVELS, levels);
    if (head->scales * head->ratios.count > MOST_ANCHOR_SHAPES)
        return refuse("a cell can have up to %d anchors, but scales times ratios is %d", MOST_ANCHOR_SHAPES,
                      head->scales * head->ratios.count);
    return (head->kernel % 2 || refuse("the kernel must be an odd number")) && layer_refuse_whitening(layer);
}

static void choose_shapes(const DetectionHead *head, AnchorGrid *grid) {
    for (int scale = 0; scale < head->scales; scale++)
        for (int i = 0; i < head->ratios.count; i++, grid->shapes++) {
            const double side = head->anchor_size * exp2((double)scale / head->scales),
                         stretch = sqrt(head->ratios.values[i]);
            grid->sides[grid->shapes].height = (float)(side * stretch);
            grid->sides[grid->shapes].width = (float)(side / stretch);
        }
}

// One of the two, with its result on each level.
typedef struct {
    const char *name;
    int values; // for each anchor
    float bias;
    Tensor *results[MOST_LEVELS];
} Tower;

static bool add_tower(Layer *layer, const DetectionHead *head, int levels, Tower *tower) {
    const char *first = NULL;
    for (int level = 0; level < levels; level++) {
        const Tensor *x = layer->joined[level];
        const char *name = pool_format(layer->model->graph.pool, "%s.%s.%d", layer->name, tower->name, level);
        if (!name || !layer_expect_image(x))
            return false;
        if (tensor_width(x) != tensor_width(layer->joined[0]))
            return refuse("the levels need the same channels, but the first has %d and number %d has %d",
                          tensor_width(layer->joined[0]), level + 1, tensor_width(x));
        const Tensor *y = tower->results[level] =
            layer_sharing_branch(layer, head->tower, layer->joined[level], name, first);
        if (!y)
            return false;
        if (y->shape.rank != 4 || y->shape.dims[1] != x->shape.dims[1] ||
            y->shape.dims[2] != x->shape.dims[2])
            return refuse("the tower must keep a level's size, but turns %s into %s; use padding: same",
                          format_sample(x->shape).text, format_sample(y->shape).text);
        first = first ? first : name;
    }
    return true;
}

// Each result becomes a vector.
static bool add_last_convolution(Layer *layer, const DetectionHead *head, const AnchorGrid *grid,
                                 Tower *tower) {
    const Window window = SQUARE_WINDOW(head->kernel, 1, head->kernel / 2);
    const Shape shape =
        DIMS(grid->shapes * tower->values, head->kernel, head->kernel, tensor_width(tower->results[0]));
    Layer last = *layer;
    last.name = pool_format(layer->model->graph.pool, "%s.%s.predict", layer->name, tower->name);
    if (!last.name || !shape_check_size(shape))
        return false;
    Tensor *weight = layer_parameter(&last, "weight", STORAGE_PARAMETERS, shape,
                                     layer->own_init ? layer->init : (Init){INIT_NORMAL, .std = 0.01},
                                     head->kernel * head->kernel * shape.dims[3]),
           *bias = weight ? layer_parameter(&last, "bias", STORAGE_PARAMETERS, (Shape)DIMS(shape.dims[0]),
                                            (Init){INIT_CONSTANT, .value = tower->bias}, 1)
                          : NULL;
    for (Tensor **result = tower->results; bias && result < tower->results + grid->levels; result++) {
        Tensor *y = layer_apply(layer, (Op){&conv_op, &window, {*result, weight, bias}}, sizeof window);
        if (!(*result = y ? layer_reshape(layer, y, (Shape)DIMS(1, (int)tensor_count(y))) : NULL))
            return false;
    }
    return bias != NULL;
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const DetectionHead *head = settings;
    Model *model = layer->model;
    AnchorGrid grid = {.levels = (int)max64(layer->joined_count, 1), .classes = model->classes};
    // Objects start out with a probability of 1%, or the background's loss would swamp the first steps.
    Tower towers[] = {{"classes", grid.classes, -logf(99)}, {"boxes", OFFSET_VALUES}};
    if (!check_options(layer, head, grid.levels))
        return NULL;
    choose_shapes(head, &grid);
    for (int i = 0; i < COUNT_OF(towers); i++)
        if (!add_tower(layer, head, grid.levels, &towers[i]) ||
            !add_last_convolution(layer, head, &grid, &towers[i]))
            return NULL;
    // From the end, so that the first level's logits, which are most of the values, are copied only once.
    x = NULL;
    for (int i = COUNT_OF(towers) * grid.levels - 1; i >= 0; i--) {
        Tensor *part = towers[i / grid.levels].results[i % grid.levels];
        if (!(x = x ? layer_apply(layer, (Op){&concat_op, .in = {part, x}}, 0) : part))
            return NULL;
    }
    for (int level = 0; level < grid.levels; level++) {
        grid.cells[level].rows = layer->joined[level]->shape.dims[1];
        grid.cells[level].columns = layer->joined[level]->shape.dims[2];
        grid.anchors += grid.cells[level].rows * grid.cells[level].columns * grid.shapes;
    }
    model->anchors = grid;
    return model->detections = x;
}

const LayerType detection_head_layer = {
    .word = "detection_head",
    .help = "a detector's last layer: classes and boxes for the anchors of each feature map in from",
    .options = options,
    .options_size = sizeof(DetectionHead),
    .build = build,
    .joins = true,
};
