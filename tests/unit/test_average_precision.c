// Small cases whose precisions can be worked out on paper. tests/peers has pycocotools judge a real detector.
#include "tests/unit/unit.h"

#include <math.h>

#include "core/heads/average_precision.h"
#include "core/ops/box.h"

typedef float Row[BOX_VALUES];

#define ROWS(...)                                                              \
    (BoxRows) {                                                                \
        *(Row[]){__VA_ARGS__}, (int)(sizeof(Row[]){__VA_ARGS__} / sizeof(Row)) \
    }
#define LEFT_HALF 0, 0, 0.5F, 1
#define RIGHT_HALF 0.5F, 0, 1, 1
#define NO_BOX \
    { [BOX_CLASS] = -1 }

static ClassPrecision score_photo(BoxRows detections, BoxRows truth) {
    BoxTally tally = {.classes = 2};
    ClassPrecision precisions[2];
    assert_ok(box_tally_add(&tally, 0, detections, truth));
    box_tally_score(&tally, precisions);
    pool_free(&tally.pool);
    return precisions[0];
}

static void precision_is_the_best_at_each_recall_or_above(void **state) {
    (void)state;
    // Right, the same again, and right: 1 for the 51 steps up to half the recall, and then 2 of 3.
    const ClassPrecision found =
        score_photo(ROWS({LEFT_HALF, 0, 0.9F}, {LEFT_HALF, 0, 0.8F}, {RIGHT_HALF, 0, 0.7F}),
                    ROWS({LEFT_HALF}, NO_BOX, {RIGHT_HALF}));
    assert_int_equal(found.true_boxes, 2);
    assert_float_equal(found.ap50, (51 + 50 * 2.0 / 3) / 101, 1e-7);
    assert_float_equal(found.ap, found.ap50, 1e-7);
}

static void a_loose_box_counts_only_at_the_lower_thresholds(void **state) {
    (void)state;
    const ClassPrecision found = score_photo(ROWS({0, 0, 0.5F, 0.72F, 0, 0.9F}), ROWS({LEFT_HALF}));
    assert_float_equal(found.ap50, 1, 1e-7);
    assert_float_equal(found.ap, 0.5, 1e-7);
}

static void an_overlap_that_just_meets_a_threshold_counts(void **state) {
    (void)state;
    for (int left = 0; left < 635; left++) { // of 640 pixels: 3 in common of the 5 that the two cover
        const float x[] = {(float)left / 640, (float)(left + 1) / 640, (float)(left + 4) / 640,
                           (float)(left + 5) / 640};
        assert_float_equal(score_photo(ROWS({x[0], 0, x[2], 1, 0, 1}), ROWS({x[1], 0, x[3], 1})).ap, 0.3,
                           1e-7);
    }
}

static void boxes_in_a_crowd_are_neither_right_nor_wrong(void **state) {
    (void)state;
    const BoxRows detections =
        ROWS({0.6F, 0, 0.7F, 0.1F, 0, 0.9F}, {0.8F, 0, 0.9F, 0.1F, 0, 0.8F}, {LEFT_HALF, 0, 0.7F});
    const ClassPrecision found = score_photo(detections, ROWS({RIGHT_HALF, 0, 1}, {LEFT_HALF}));
    assert_int_equal(found.true_boxes, 1);
    assert_float_equal(found.ap, 1, 1e-7);
    assert_float_equal(score_photo(detections, ROWS({RIGHT_HALF, 1, 1}, {LEFT_HALF})).ap, 1.0 / 3, 1e-7);
}

static void a_class_is_scored_only_where_it_has_true_boxes(void **state) {
    (void)state;
    assert_true(isnan(score_photo(ROWS({LEFT_HALF, 0, 0.9F}), ROWS({LEFT_HALF, 1})).ap));
    assert_true(score_photo(ROWS({LEFT_HALF, 1, 0.9F}), ROWS({LEFT_HALF})).ap == 0);
    assert_true(score_photo(ROWS(NO_BOX), ROWS({LEFT_HALF})).ap == 0);
}

// Ranks add their photos in any order.
static void equal_scores_go_by_the_order_of_the_photos(void **state) {
    (void)state;
    for (int empty = 0; empty < 2; empty++) {
        BoxTally tally = {.classes = 1};
        ClassPrecision found;
        assert_ok(box_tally_add(&tally, empty, ROWS({LEFT_HALF, 0, 0.5F}), ROWS(NO_BOX)));
        assert_ok(box_tally_add(&tally, !empty, ROWS({LEFT_HALF, 0, 0.5F}), ROWS({LEFT_HALF})));
        box_tally_score(&tally, &found);
        assert_float_equal(found.ap, empty ? 1 : 0.5, 1e-7);
        pool_free(&tally.pool);
    }
}

int test_average_precision(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(precision_is_the_best_at_each_recall_or_above),
        cmocka_unit_test(a_loose_box_counts_only_at_the_lower_thresholds),
        cmocka_unit_test(an_overlap_that_just_meets_a_threshold_counts),
        cmocka_unit_test(boxes_in_a_crowd_are_neither_right_nor_wrong),
        cmocka_unit_test(a_class_is_scored_only_where_it_has_true_boxes),
        cmocka_unit_test(equal_scores_go_by_the_order_of_the_photos),
    };
    return cmocka_run_group_tests_name("average precision", tests, NULL, NULL);
}
