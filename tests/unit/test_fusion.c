// Chosen models get the fusions that they should, and still the right gradients.
#include "tests/unit/unit.h"

#include "core/graph/norm_fusion.h"
#include "core/ops/activated_norm.h"
#include "core/ops/pointwise.h"
#include "core/ops/pooling.h"
#include "kernels/cpu/cpu.h"
#include "tests/unit/trial.h"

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
        trial_build(&trial, model.text, (Shape)DIMS(1, model.side, model.side, 3), 1);
        trial_run_reference(&trial);
        const double size = trial_gradient_length(&trial),
                     distance = trial_run_compiled(&trial, backend, &found);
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

int test_fusion(void) {
    const struct CMUnitTest fusion[] = {
        cmocka_unit_test(norms_get_right_totals_from_the_ops_beside_them),
        cmocka_unit_test(norms_are_applied_by_the_ops_that_read_them),
        cmocka_unit_test(convolutions_run_the_ops_before_them_as_prologues),
        cmocka_unit_test(residual_blocks_need_no_pass_of_their_own),
        cmocka_unit_test(a_norm_takes_in_the_gradients_of_squeeze_and_excite),
    };
    return cmocka_run_group_tests(fusion, NULL, NULL);
}
