#include "cmd/predict/drawing.h"

#include <stb/stb_easy_font.h>
#include <string.h>

#include "core/report/class_colour.h"
#include "datasets/photos/decode.h"
#include "datasets/photos/predicted_png.h"

// As far as it lies in the photo.
static void fill(const Picture *photo, int64_t left, int64_t top, int64_t width, int64_t height,
                 Colour colour) {
    Colour *pixels = photo->values;
    for (int64_t y = max64(top, 0); y < min64(top + height, photo->height); y++)
        for (int64_t x = max64(left, 0); x < min64(left + width, photo->width); x++)
            pixels[y * photo->width + x] = colour;
}

// The font has only ASCII, so a class with other letters goes by its place among the classes.
static ShortText caption_of(const Detection *found) {
    const char *c = found->name;
    while (*c >= ' ' && *c <= '~')
        c++;
    return *c ? format_short("class %d %.2f", found->label + 1, found->score)
              : format_short("%.24s %.2f", found->name, found->score);
}

// The font's strokes are rectangles, each with its corners clockwise from the top left.
static void draw_caption(const Picture *photo, const Detection *found, int64_t unit) {
    enum { MOST_STROKES = 512, HEIGHT = 11 };
    struct {
        float x, y, z;
        uint8_t colour[4];
    } strokes[MOST_STROKES][4];
    ShortText caption = caption_of(found);
    const int64_t width = (stb_easy_font_width(caption.text) + 3) * unit,
                  left = max64(0, min64((int64_t)found->sides[BOX_LEFT], photo->width - width)),
                  top = max64(0, (int64_t)found->sides[BOX_TOP] - HEIGHT * unit);
    fill(photo, left, top, width, HEIGHT * unit, class_colour(found->label));
    const int count = stb_easy_font_print(2, 2, caption.text, NULL, strokes, sizeof strokes);
    for (int i = 0; i < count; i++)
        fill(photo, left + (int64_t)strokes[i][0].x * unit, top + (int64_t)strokes[i][0].y * unit,
             (int64_t)(strokes[i][2].x - strokes[i][0].x) * unit,
             (int64_t)(strokes[i][2].y - strokes[i][0].y) * unit, (Colour){0});
}

static void draw_outline(const Picture *photo, const Detection *found, int64_t thickness) {
    const int64_t left = (int64_t)found->sides[BOX_LEFT], top = (int64_t)found->sides[BOX_TOP],
                  width = (int64_t)ceilf(found->sides[BOX_RIGHT]) - left,
                  height = (int64_t)ceilf(found->sides[BOX_BOTTOM]) - top;
    const Colour colour = class_colour(found->label);
    fill(photo, left, top, width, thickness, colour);
    fill(photo, left, top + height - thickness, width, thickness, colour);
    fill(photo, left, top, thickness, height, colour);
    fill(photo, left + width - thickness, top, thickness, height, colour);
}

static const uint8_t *row_of(const void *context, int y) {
    const Picture *photo = context;
    return (const uint8_t *)photo->values + (int64_t)y * photo->width * photo->channels;
}

// The likeliest are drawn last, and so lie on top.
bool write_drawing(const char *path, const Query *query, const Conversion *conversion, const Answer *answer) {
    Picture photo = {0};
    bool ok = photo_decode(query->name, &(PhotoRequest){.channels = 3, .conversion = *conversion}, &photo,
                           &(PhotoFacts){0});
    const int64_t unit = 1 + max64(photo.width, photo.height) / 1000;
    for (int i = answer_detections(answer) - 1; ok && i >= 0; i--) {
        const Detection found = answer_detection(answer, query, i);
        draw_outline(&photo, &found, 2 * unit);
        draw_caption(&photo, &found, unit);
    }
    ok = ok && predicted_png_write(path, &(PredictedPng){.width = photo.width,
                                                         .height = photo.height,
                                                         .type = PNG_COLOR_TYPE_RGB,
                                                         .bits = 8,
                                                         .row = row_of,
                                                         .context = &photo});
    photo_free(&photo);
    return ok;
}
