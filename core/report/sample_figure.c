#include "core/report/sample_figure.h"

#include <png.h>
#include <string.h>

#include "core/ops/box.h"
#include "core/report/class_colour.h"
#include "core/report/page.h"

enum { LONGEST_CAPTION = 40, MOST_NAMED = 8 };

const char sample_figure_style[] =
    ".samples{display:grid;grid-template-columns:repeat(auto-fill,minmax(240px,1fr));gap:12px;margin-bottom:"
    "20px}\n"
    "figure{margin:0}figure div{position:relative;margin-bottom:4px;overflow:hidden}\n"
    "figure img{display:block;width:100%;image-rendering:pixelated}\n"
    ".mask,.box{position:absolute}.mask{top:0;opacity:.55}figure:hover .mask,figure:hover "
    ".box{display:none}\n"
    ".box{border:2px solid;font-size:10px;line-height:1.2;white-space:nowrap}.crowd{border-style:dashed}\n"
    ".box b{position:absolute;font-weight:400;text-shadow:0 0 2px #000,0 0 2px #000}\n"
    "figcaption span{display:inline-block;margin-right:8px}figcaption "
    "i{margin-right:3px;font-style:normal}\n";

static void write_base64(FILE *out, const uint8_t *bytes, size_t count) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < count; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < count ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            fputc(at + i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

// Where a figure goes, and how large its images may be.
typedef struct {
    Pool pool;
    FILE *out;
    int longest_side;
} Figure;

// In place: each square of `step` pixels becomes their mean.
static Shape shrink(Shape shape, int step, uint8_t *pixels) {
    const int64_t width = shape.dims[2];
    shape.dims[1] /= step;
    shape.dims[2] /= step;
    for (int64_t i = 0; i < (int64_t)shape.dims[1] * shape.dims[2] * 4; i++) {
        const uint8_t *corner =
            pixels + (i / 4 / shape.dims[2] * width + i / 4 % shape.dims[2]) * step * 4 + i % 4;
        int sum = 0;
        for (int64_t at = 0; at < (int64_t)step * step; at++)
            sum += corner[(at / step * width + at % step) * 4];
        pixels[i] = (uint8_t)(sum / (step * step));
    }
    return shape;
}

// `pixels` is [H, W, 4], for a shape of [1, H, W, ...].
static bool write_png(Figure *figure, const char *kind, Shape shape, uint8_t *pixels) {
    const int64_t longer = max64(shape.dims[1], shape.dims[2]), shorter = min64(shape.dims[1], shape.dims[2]);
    FILE *out = figure->out;
    if (figure->longest_side && longer > figure->longest_side)
        shape = shrink(shape, (int)min64(divide_up(longer, figure->longest_side), shorter), pixels);
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (uint32_t)shape.dims[2],
                       .height = (uint32_t)shape.dims[1],
                       .format = PNG_FORMAT_RGBA,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
    uint8_t *file = POOL_NEW(&figure->pool, uint8_t, bytes);
    if (!file)
        return false;
    if (!png_image_write_to_memory(&image, file, &bytes, 0, pixels, 0, NULL))
        return fail("cannot make a PNG image: %s", image.message);
    fprintf(out, "<img class=\"%s\" alt=\"\" src=\"data:image/png;base64,", kind);
    write_base64(out, file, bytes);
    fputs("\">", out);
    return true;
}

static float before_normalising(const Field *field, const float *values, int64_t index) {
    const Normalisation *scale = &field->codec.scale;
    const int64_t channel = index % field_width(field);
    return scale->count ? values[index] * scale->std[channel] + scale->mean[channel] : values[index];
}

// Black is 0 and white is 1, unless values lie beyond them. With other than three channels, the first is
// grey.
static bool write_image(Figure *figure, const Field *field, const float *values) {
    const int64_t channels = field_width(field), count = shape_count(field->shape);
    uint8_t *pixels = POOL_NEW(&figure->pool, uint8_t, 4 * count / channels);
    float black = 0, white = 1;
    for (int64_t i = 0; i < count; i++) {
        black = fminf(black, before_normalising(field, values, i));
        white = fmaxf(white, before_normalising(field, values, i));
    }
    for (int64_t i = 0; pixels && i < 4 * count / channels; i++) {
        const float value =
            i % 4 == 3 ? white
                       : before_normalising(field, values, i / 4 * channels + (channels == 3 ? i % 4 : 0));
        pixels[i] = (uint8_t)lrintf(255 * (value - black) / (white - black));
    }
    return pixels && write_png(figure, "photo", field->shape, pixels);
}

// A pixel without a class is clear.
static bool write_mask(Figure *figure, const ShownTarget *target) {
    const int32_t *classes = target->values;
    const int64_t count = shape_count(target->field.shape);
    uint8_t *pixels = POOL_NEW(&figure->pool, uint8_t, 4 * count);
    for (int64_t i = 0; pixels && i < count; i++)
        if (classes[i] >= 0) {
            const Colour colour = class_colour(classes[i]);
            memcpy(pixels + 4 * i, colour.values, sizeof colour.values);
            pixels[4 * i + 3] = UINT8_MAX;
        }
    return pixels && write_png(figure, "mask", target->field.shape, pixels);
}

static ShortText colour_style(int label) {
    const Colour colour = class_colour(label);
    return format_short("color:#%02x%02x%02x", colour.values[0], colour.values[1], colour.values[2]);
}

static void write_name(FILE *out, const ShownTarget *target, int index) {
    page_short_text(out, target->field.codec.names.names[index], LONGEST_CAPTION);
}

// Returns their number.
static int write_boxes(FILE *out, const ShownTarget *target) {
    int count = 0;
    for (int64_t row = 0; row < target->field.shape.dims[1]; row++) {
        const float *box = (const float *)target->values + row * BOX_VALUES;
        if (box[BOX_CLASS] < 0)
            continue;
        fprintf(out,
                "<span class=\"box%s\" style=\"left:%.3f%%;top:%.3f%%;width:%.3f%%;height:%.3f%%;%s\"><b>",
                box[BOX_IS_CROWD] > 0 ? " crowd" : "", 100 * box[BOX_LEFT], 100 * box[BOX_TOP],
                100 * (box[BOX_RIGHT] - box[BOX_LEFT]), 100 * (box[BOX_BOTTOM] - box[BOX_TOP]),
                colour_style((int)box[BOX_CLASS]).text);
        write_name(out, target, (int)box[BOX_CLASS]);
        fputs("</b></span>", out);
        count++;
    }
    return count;
}

// The classes that a mask has, each beside its colour.
static bool write_legend(Pool *pool, FILE *out, const ShownTarget *target) {
    const int32_t *classes = target->values;
    bool *is_named = POOL_NEW(pool, bool, target->field.codec.names.count);
    for (int64_t i = 0; is_named && i < shape_count(target->field.shape); i++)
        if (classes[i] >= 0 && !is_named[classes[i]]) {
            is_named[classes[i]] = true;
            fprintf(out, "<span><i style=\"%s\">&#9632;</i>", colour_style(classes[i]).text);
            write_name(out, target, classes[i]);
            fputs("</span>", out);
        }
    return is_named != NULL;
}

// The first few numbers; or classes or labels, each with its share where that is not the whole.
static void write_values(FILE *out, const ShownTarget *target) {
    const bool has_names = field_classes(&target->field).count > 0;
    const float *values = target->values;
    for (int i = 0, named = 0; i < field_width(&target->field); i++) {
        if (has_names && !(values[i] > 0))
            continue;
        if (named++ == MOST_NAMED) {
            fputs("&hellip;", out);
            return;
        }
        fputs("<span>", out);
        if (has_names)
            write_name(out, target, i);
        if (!has_names || values[i] < 1)
            fprintf(out, " %s",
                    has_names ? format_short("%.1f%%", 100 * values[i]).text : format_figure(values[i]).text);
        fputs("</span>", out);
    }
}

static void write_class(FILE *out, const ShownTarget *target) {
    const int32_t label = *(const int32_t *)target->values;
    fputs("<span>", out);
    if (label >= 0)
        write_name(out, target, label);
    fputs(label >= 0 ? "</span>" : "no class</span>", out);
}

// A mask or boxes are a sample's only target, and it has one image.
static bool write_figure(Figure *figure, const ShownSample *sample) {
    FILE *out = figure->out;
    const ShownTarget *first = sample->targets;
    const bool has_mask = field_has_places(&first->field), has_boxes = field_has_boxes(&first->field);
    fputs("<figure><div>", out);
    for (int i = 0; i < sample->schema->inputs; i++)
        if (sample->images[i] && !write_image(figure, &sample->schema->fields[i], sample->images[i]))
            return false;
    if (has_mask && !write_mask(figure, first))
        return false;
    const int boxes = has_boxes ? write_boxes(out, first) : 0;
    fprintf(out, "</div><figcaption>%s%s", sample->caption ? sample->caption : "",
            sample->caption && (has_mask || has_boxes) ? "<br>" : "");
    if (has_mask && !write_legend(&figure->pool, out, first))
        return false;
    if (has_boxes)
        fprintf(out, "%d box%s", boxes, boxes == 1 ? "" : "es");
    for (int i = 0; !has_mask && !has_boxes && !sample->caption && i < sample->schema->targets; i++)
        (first[i].field.dtype == DTYPE_I32 ? write_class : write_values)(out, &first[i]);
    fputs("</figcaption></figure>\n", out);
    return true;
}

bool write_sample_figure(FILE *out, const ShownSample *sample) {
    Figure figure = {.out = out, .longest_side = sample->longest_side};
    const bool ok = write_figure(&figure, sample);
    pool_free(&figure.pool);
    return ok;
}
