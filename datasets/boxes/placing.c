#include "datasets/boxes/placing.h"

#include <math.h>

#include "core/base/notice.h"
#include "datasets/photos/exif.h"

enum { MOST_NAMED_BOXES = 10 };

static void count_oddity(Oddity *oddity, const char *photo) {
    if (!oddity->count++)
        oddity->photo = photo;
}

static bool has_proportions(const Annotation *annotation, double width, double height) {
    return same_proportions(annotation->width, annotation->height, width, height);
}

// Tools let a box slip a little past the edge.
static bool reaches_outside(DrawnBox box) {
    const double slack = 0.05;
    return fmin(box.left, box.top) < -slack || fmax(box.right, box.bottom) > 1 + slack;
}

static DrawnBox turn_box(DrawnBox box, Turn turn) {
    const double left = turn.from_right ? 1 - box.right : box.left,
                 right = turn.from_right ? 1 - box.left : box.right,
                 top = turn.from_bottom ? 1 - box.bottom : box.top,
                 bottom = turn.from_bottom ? 1 - box.top : box.bottom;
    return turn.transposed ? (DrawnBox){top, left, bottom, right, box.label, box.is_crowd}
                           : (DrawnBox){left, top, right, bottom, box.label, box.is_crowd};
}

// To the precision that the model gets, in which an area may vanish.
static double clip(double side) {
    return side > 0 ? (float)fmin(side, 1) : 0;
}

// A tool that ignores EXIF shows a photo lying on its side, and the size that it writes gives that away.
static bool choose_turn(Placing *placing, const char *photo, PhotoFrame frame, const Annotation *annotation,
                        Turn *turn) {
    const Turn exif = exif_turn((int)frame.orientation);
    const bool lies_as_stored = annotation->width == frame.height && annotation->height == frame.width;
    *turn = (Turn){0};
    if (annotation->width == frame.width && annotation->height == frame.height)
        return true;
    if (has_proportions(annotation, frame.width, frame.height) && !(exif.transposed && lies_as_stored)) {
        count_oddity(&placing->scaled, photo);
        return true;
    }
    if (!exif.transposed || !has_proportions(annotation, frame.height, frame.width))
        return refuse("%s is %dx%d as it is shown, but %s has boxes for a photo of %gx%g", photo, frame.width,
                      frame.height, annotation->origin, annotation->width, annotation->height);
    count_oddity(&placing->turned, photo);
    *turn = exif;
    return true;
}

bool place_boxes(Placing *placing, const char *photo, PhotoFrame frame, Annotation *annotation) {
    Turn turn = {0};
    if (annotation->width <= 0 || annotation->height <= 0) {
        annotation->width = frame.width;
        annotation->height = frame.height;
    }
    if (annotation->count && !choose_turn(placing, photo, frame, annotation, &turn))
        return false;
    const double width = annotation->in_fractions ? 1 : annotation->width,
                 height = annotation->in_fractions ? 1 : annotation->height;
    int kept = 0;
    for (int i = 0; i < annotation->count; i++) {
        const DrawnBox drawn = annotation->boxes[i];
        DrawnBox box = turn_box((DrawnBox){drawn.left / width, drawn.top / height, drawn.right / width,
                                           drawn.bottom / height, drawn.label, drawn.is_crowd},
                                turn);
        const bool is_cut = reaches_outside(box);
        if (is_cut && turn.transposed)
            return refuse("%s gives the size of %s before EXIF turns it, but boxes that do not fit that size",
                          annotation->origin, photo);
        if (!annotation->in_fractions)
            placing->furthest_pixel = fmax(placing->furthest_pixel, fmax(drawn.right, drawn.bottom));
        box = (DrawnBox){clip(box.left),   clip(box.top), clip(box.right),
                         clip(box.bottom), box.label,     box.is_crowd};
        if (box.left < box.right && box.top < box.bottom) {
            annotation->boxes[kept++] = box;
            if (is_cut)
                count_oddity(&placing->cut, photo);
        } else if (placing->without_area++ < MOST_NAMED_BOXES) {
            note("left out: the '%.100s' box from (%g, %g) to (%g, %g), which has no area in %s", drawn.label,
                 drawn.left, drawn.top, drawn.right, drawn.bottom, photo);
        }
    }
    annotation->count = kept;
    return true;
}

static void note_oddity(const char *origin, Oddity oddity, const char *what) {
    if (oddity.count)
        note("%s: %s (%s in all, the first in %s)", origin, what, format_count(oddity.count).text,
             oddity.photo);
}

bool placing_finish(const Placing *placing, const char *origin) {
    if (placing->furthest_pixel > 0 && placing->furthest_pixel < 2)
        return refuse("every box in %s lies in the corner pixel; its numbers must be pixels, not fractions",
                      origin);
    if (placing->without_area > MOST_NAMED_BOXES)
        note("%s: %s boxes with no area are left out", origin, format_count(placing->without_area).text);
    note_oddity(origin, placing->scaled, "sets of boxes for a photo of another size are scaled to fit");
    note_oddity(origin, placing->turned,
                "sets of boxes for a photo as it is stored are turned with it, by EXIF");
    note_oddity(origin, placing->cut, "boxes that reach well past their photo's edge are cut there");
    return true;
}
