// How training changes its images at random, as the config's `augment` says.
#pragma once

#include "core/base/common.h"

// What moves into a shifted image: black, or a mirror of its edge.
typedef enum { SHIFT_ZERO, SHIFT_REFLECT } ShiftMode;

// The first four are bits. Alternating flips show each image both ways in any two epochs in a row, which
// chance does not.
typedef enum { FLIP_NEVER, FLIP_HORIZONTAL, FLIP_VERTICAL, FLIP_BOTH, FLIP_ALTERNATE } FlipMode;

enum { JITTER_BRIGHTNESS, JITTER_CONTRAST, JITTER_SATURATION, JITTER_HUE, JITTERS };

// The changes are made in this order, and a zero leaves one out.
typedef struct {
    double crop_area;       // the least share of an image that a random crop covers
    bool crops_like_size;   // a crop's proportions vary around those of the result, and not around a square
    double jitter[JITTERS]; // the furthest that a factor is from 1, or that the hue turns
    bool trivial;           // TrivialAugment
    double rotate;          // the most degrees each way
    int shift;              // the most pixels an image moves along each axis
    ShiftMode shift_mode;
    FlipMode flip;
    int cutout;                  // the side of a square that is set to the mean
    double erase, erase_area[2]; // the chance that a rectangle is, and its least and greatest share
    double mixup, cutmix;        // the alpha of a beta distribution
} Augmentation;

static inline bool augmentation_crops(const Augmentation *augment) {
    return augment->crop_area > 0;
}

static inline int augmentation_jitters(const Augmentation *augment) {
    int count = 0;
    for (int i = 0; i < JITTERS; i++)
        count += augment->jitter[i] > 0;
    return count;
}

static inline bool augmentation_recolours(const Augmentation *augment) {
    return augmentation_jitters(augment) || augment->trivial;
}

// The ImageEdits that each image gets, one after the other.
static inline int augmentation_edits(const Augmentation *augment) {
    return augmentation_jitters(augment) + augment->trivial + (augment->rotate > 0);
}

enum { MOST_EDITS = JITTERS + 2 };

static inline bool augmentation_has_views(const Augmentation *augment) {
    return augment->shift || augment->flip;
}

static inline bool augmentation_blanks(const Augmentation *augment) {
    return augment->cutout || augment->erase > 0;
}

static inline bool augmentation_mixes(const Augmentation *augment) {
    return augment->mixup > 0 || augment->cutmix > 0;
}

static inline bool augmentation_is_on(const Augmentation *augment) {
    return augmentation_crops(augment) || augmentation_edits(augment) || augmentation_has_views(augment) ||
           augmentation_blanks(augment) || augmentation_mixes(augment);
}

static inline bool augmentation_mirrors_left_to_right(const Augmentation *augment) {
    return augment->flip && augment->flip != FLIP_VERTICAL;
}

// The furthest that a crop's proportions are from the usual ones, as a factor.
#define WIDEST_CROP (4.0 / 3)
