// What the `images` type becomes with the key `labels`, and the keys that it has either way.
#pragma once

#include "datasets/photos/photo_labels.h"
#include "datasets/photos/photo_source.h"

typedef struct {
    PhotoSettings photos;
    const char *label;
} ImagesSettings;

// clang-format off
#define LABEL_OPTION                                                                                       \
    {OPTION(ImagesSettings, label, read_label_pattern), NULL,                                              \
     "a regular expression whose group, in a file's stem, is the class", .forms = FORM_TEXT}
#define IMAGES_OPTIONS                                                                                     \
    PHOTO_OPTIONS("224", "N or [H, W]: what photos are resized and cropped to"),                           \
    LABEL_OPTION,                                                                                          \
    {OPTION(Conversion, resize, read_choice), "auto", "whether the model sees a photo's centre, or all of it", \
     CHOICES("auto", "crop", "stretch")},                                                                  \
    CONVERSION_OPTIONS
// clang-format on

extern const DataType images_with_table;
