// The readers of boxes. Whatever they accept must come to lie inside its photo.
#include "datasets/boxes/placing.h"
#include "datasets/photos/photo_names.h"
#include "tests/fuzz/fuzz.h"

static void place(Annotation *annotation, int orientation) {
    annotation->origin = "boxes";
    if (!fuzz_accepted(place_boxes(&(Placing){0}, "photo", (PhotoFrame){64, 48, orientation}, annotation)))
        return;
    for (int i = 0; i < annotation->count; i++) {
        const DrawnBox *box = &annotation->boxes[i];
        fuzz_require(0 <= box->left && box->left < box->right && box->right <= 1 && 0 <= box->top &&
                         box->top < box->bottom && box->bottom <= 1 && *box->label,
                     "a box with an area and a class");
    }
}

static void read_coco(Pool *pool, const char *text, int orientation) {
    FoundPhoto photos[] = {{"/in/A.png"}, {"/in/a.jpg"}, {"/in/old/b.jpg"}};
    CocoFile file;
    if (!fuzz_accepted(coco_parse(pool, text, &file)))
        return;
    fuzz_require(photos_match(pool, "/in", &(FoundPhotos){photos, COUNT_OF(photos)}, &file.photos) != NULL,
                 "an answer for any name");
    for (int i = 0; i < file.photos.count; i++)
        place(&file.annotations[i], orientation);
}

static char *take_text(Pool *pool, Bytes *rest) {
    return text_read_whole(pool, fuzz_write(pool, "boxes", fuzz_next_part(rest)), (Encoding){0},
                           LARGEST_SMALL_FILE);
}

static bool read_yolo(Pool *pool, char *text, const char *names_file, Bytes *rest, Annotation *annotation) {
    char *names = take_text(pool, rest);
    Names labels = {0};
    return names && (!*names || yolo_parse_labels(pool, names_file, names, &labels)) &&
           yolo_parse(pool, text, &labels, annotation);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { VOC, COCO, YOLO, YOLO_WITH_YAML, FORMATS };
    Pool pool = {0};
    Bytes rest = {data, size};
    Annotation annotation = {0};
    const int format = fuzz_choose(&rest, FORMATS), orientation = (int)(size % 9);
    const char *names_file = format == YOLO ? "obj.names" : "data.yaml";
    char *text = take_text(&pool, &rest);
    if (!text)
        fuzz_accepted(false);
    else if (format == COCO)
        read_coco(&pool, text, orientation);
    else if (fuzz_accepted(format == VOC ? voc_parse(&pool, text, &annotation)
                                         : read_yolo(&pool, text, names_file, &rest, &annotation)))
        place(&annotation, orientation);
    pool_free(&pool);
    return 0;
}
