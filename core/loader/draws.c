#include "core/loader/draws.h"

#include "core/base/random.h"

// The counters under a sample's key. A paused run needs them to stay as they are.
enum {
    DRAW_SHIFT = 0,  // and 1
    DRAW_CUTOUT = 2, // and 3
    DRAW_HORIZONTAL_FLIP = 4,
    DRAW_VERTICAL_FLIP,
    DRAW_JITTER,
    DRAW_TRIVIAL,
    DRAW_ROTATE,
    DRAW_ERASE,
};

// A rectangle is drawn until it fits, with this many numbers each time.
enum { ATTEMPTS = 10, DRAWS = 4 };

static double random_between(uint64_t key, uint64_t counter, double low, double high) {
    return low + (high - low) * random_unit(key, counter);
}

// A uniform area, and proportions whose logarithm is uniform. Where none fit, it is the largest in the
// middle.
Crop draw_crop(const Augmentation *augment, uint64_t key, const int whole[2], const int size[2]) {
    const double height = whole[0], width = whole[1],
                 usual = augment->crops_like_size ? (double)size[1] / size[0] : 1;
    Crop crop = crop_of_whole(whole[0], whole[1]);
    CropAxis *down = &crop.axes[0], *across = &crop.axes[1];
    for (uint64_t draw = 0; draw < (uint64_t)ATTEMPTS * DRAWS; draw += DRAWS) {
        const double area = width * height * random_between(key, draw, augment->crop_area, 1),
                     ratio = usual * pow(WIDEST_CROP, 2 * random_unit(key, draw + 1) - 1);
        across->length = sqrt(area * ratio);
        down->length = sqrt(area / ratio);
        across->start = (width - across->length) * random_unit(key, draw + 2);
        down->start = (height - down->length) * random_unit(key, draw + 3);
        if (across->length <= width && down->length <= height)
            return crop;
    }
    across->length = fmin(width, height * WIDEST_CROP * usual);
    down->length = fmin(height, width * WIDEST_CROP / usual);
    across->start = (width - across->length) / 2;
    down->start = (height - down->length) / 2;
    return crop;
}

// The jitters come in a random order. Returns the place after them.
static ImageEdit *draw_jitter(const Augmentation *augment, uint64_t key, ImageEdit *edits) {
    static const EditKind kinds[JITTERS] = {EDIT_BRIGHTNESS, EDIT_CONTRAST, EDIT_SATURATION, EDIT_HUE};
    int count = 0;
    for (int i = 0; i < JITTERS; i++) {
        const double reach = augment->jitter[i];
        if (reach == 0)
            continue;
        const double amount = i == JITTER_HUE ? random_between(key, i, -reach, reach)
                                              : random_between(key, i, fmax(1 - reach, 0), 1 + reach);
        const int64_t place = random_below(key, JITTERS + i, count + 1);
        edits[count++] = edits[place];
        edits[place] = (ImageEdit){kinds[i], (float)amount};
    }
    return edits + count;
}

// The warp with these factors of h and w that leaves `centre` where it is.
static ImageEdit warp_about(const double factors[2][2], const double centre[2]) {
    ImageEdit edit = {EDIT_WARP};
    for (int axis = 0; axis < 2; axis++) {
        edit.warp[axis][0] = (float)factors[axis][0];
        edit.warp[axis][1] = (float)factors[axis][1];
        edit.warp[axis][2] =
            (float)(centre[axis] - factors[axis][0] * centre[0] - factors[axis][1] * centre[1]);
    }
    return edit;
}

// Anticlockwise.
static ImageEdit rotation(double degrees, const int size[2]) {
    const double cosine = cos(degrees * M_PI / 180), sine = sin(degrees * M_PI / 180);
    return warp_about((const double[2][2]){{cosine, sine}, {-sine, cosine}},
                      (const double[]){(size[0] - 1) / 2.0, (size[1] - 1) / 2.0});
}

// About the top left corner, which is half a pixel from the middle of the first.
static ImageEdit shear(double down, double across) {
    return warp_about((const double[2][2]){{1, down}, {across, 1}}, (const double[]){-0.5, -0.5});
}

static ImageEdit translation(double down, double across) {
    return (ImageEdit){EDIT_WARP, .warp = {{1, 0, (float)-trunc(down)}, {0, 1, (float)-trunc(across)}}};
}

// TrivialAugmentWide: any one of these edits, at any of 31 strengths, in either direction.
static ImageEdit draw_trivial(uint64_t key, const int size[2]) {
    enum { STRENGTHS = 31 };
    const double strength = (double)random_below(key, 0, STRENGTHS) / (STRENGTHS - 1),
                 either_way = random_bits(key, 1) & 1 ? strength : -strength;
    const float factor = (float)(1 + 0.99 * either_way);
    const ImageEdit choices[] = {
        {EDIT_NONE},
        shear(0, 0.99 * either_way),
        shear(0.99 * either_way, 0),
        translation(0, 32 * either_way),
        translation(32 * either_way, 0),
        rotation(135 * either_way, size),
        {EDIT_BRIGHTNESS, factor},
        {EDIT_SATURATION, factor},
        {EDIT_CONTRAST, factor},
        {EDIT_SHARPNESS, factor},
        {EDIT_POSTERIZE, (float)round(8 - 6 * strength)},
        {EDIT_SOLARIZE, (float)(1 - strength)},
        {EDIT_AUTOCONTRAST},
        {EDIT_EQUALIZE},
    };
    return choices[random_below(key, 2, COUNT_OF(choices))];
}

void draw_edits(const Augmentation *augment, uint64_t key, const int size[2], ImageEdit *edits) {
    edits = draw_jitter(augment, random_bits(key, DRAW_JITTER), edits);
    if (augment->trivial)
        *edits++ = draw_trivial(random_bits(key, DRAW_TRIVIAL), size);
    if (augment->rotate > 0)
        *edits = rotation(random_between(key, DRAW_ROTATE, -augment->rotate, augment->rotate), size);
}

View draw_view(const Augmentation *augment, uint64_t key) {
    View view = {.flip = {augment->flip & FLIP_VERTICAL && random_bits(key, DRAW_VERTICAL_FLIP) & 1,
                          augment->flip & FLIP_HORIZONTAL && random_bits(key, DRAW_HORIZONTAL_FLIP) & 1},
                 .reflect = augment->shift_mode == SHIFT_REFLECT};
    for (int axis = 0; axis < 2; axis++)
        view.shift[axis] =
            (int16_t)(random_below(key, DRAW_SHIFT + axis, 2 * augment->shift + 1) - augment->shift);
    return view;
}

// Its height is from 0.3 to 3.3 times its width. Where none fits, it is empty.
static Patch draw_erased(const double shares[2], uint64_t key, const int size[2]) {
    Patch patch = {0};
    for (uint64_t draw = 0; draw < (uint64_t)ATTEMPTS * DRAWS; draw += DRAWS) {
        const double area = (double)size[0] * size[1] * random_between(key, draw, shares[0], shares[1]),
                     ratio = exp(random_between(key, draw + 1, log(0.3), log(3.3)));
        const int sides[] = {(int)lrint(sqrt(area * ratio)), (int)lrint(sqrt(area / ratio))};
        if (sides[0] >= size[0] || sides[1] >= size[1])
            continue;
        for (int axis = 0; axis < 2; axis++) {
            patch.begin[axis] = (int)random_below(key, draw + 2 + axis, size[axis] - sides[axis] + 1);
            patch.end[axis] = patch.begin[axis] + sides[axis];
        }
        break;
    }
    return patch;
}

Blanks draw_blanks(const Augmentation *augment, uint64_t key, const int size[2]) {
    const uint64_t erase_key = random_bits(key, DRAW_ERASE);
    Blanks blanks = {0};
    for (int axis = 0; axis < 2; axis++) {
        blanks.cutout.begin[axis] =
            (int)random_below(key, DRAW_CUTOUT + axis, size[axis]) - augment->cutout / 2;
        blanks.cutout.end[axis] = blanks.cutout.begin[axis] + augment->cutout;
    }
    if (random_unit(erase_key, 0) < augment->erase)
        blanks.erased = draw_erased(augment->erase_area, random_bits(erase_key, 1), size);
    return blanks;
}

// With both, each gets half of the batches. Cutmix's patch is cut off at the image's edge.
Mix draw_mix(const Augmentation *augment, uint64_t key, const int size[2]) {
    const bool pastes = augment->cutmix > 0 && (augment->mixup == 0 || random_bits(key, 0) & 1);
    const double share = random_beta(random_bits(key, 1), pastes ? augment->cutmix : augment->mixup);
    Mix mix = {.share = pastes ? 0 : (float)share};
    for (int axis = 0; pastes && axis < 2; axis++) {
        const int64_t centre = random_below(key, 2U + axis, size[axis]),
                      reach = (int64_t)(sqrt(share) * size[axis] / 2);
        mix.patch.begin[axis] = (int32_t)max64(centre - reach, 0);
        mix.patch.end[axis] = (int32_t)min64(centre + reach, size[axis]);
    }
    return mix;
}
