// CIFAR-10 and CIFAR-100 (Krizhevsky, Nair and Hinton) in their binary form. A record is one or two
// label bytes, the last of which is the class, and then a planar 32x32 image.
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "datasets/published/published.h"

static bool add_file(const Published *set, Records *records, int place, const Member *member) {
    const NumberType byte = {NUMBER_UNSIGNED, 1};
    int64_t pixels = shape_count(set->shape), stride = set->label_bytes + pixels,
            image = member->offset + set->label_bytes;
    Part *part = &records->parts[place];
    part->arrays[0] = (StoredArray){
        .file = member->file, .offset = image, .stride = stride, .values = pixels, .type = byte};
    part->arrays[1] = (StoredArray){.offset = image - 1, .stride = stride, .values = 1, .type = byte};
    part->count = member->bytes / stride;
    records->part_count++;
    if (member->bytes == 0 || member->bytes % stride)
        return refuse("%s is cut short, or from another set: its %s bytes are not whole records of %s",
                      member->name, format_count(member->bytes).text, format_count(stride).text);
    int descriptor = fcntl(member->file.descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return fail("cannot open %s: %s", member->name, strerror(errno));
    part->arrays[1].file = (InputFile){member->file.path, descriptor, member->file.bytes};
    return true;
}

static const char mirrors[] = "https://www.cs.toronto.edu/~kriz/ https://cave.cs.toronto.edu/kriz/";

static const char *ten_classes[] = {"airplane", "automobile", "bird",  "cat",  "deer",
                                    "dog",      "frog",       "horse", "ship", "truck"};

static const Published cifar10 = {
    .mirrors = mirrors,
    .downloads = {{"cifar-10-binary.tar.gz", 170052171,
                   "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}},
    .subfolder = "cifar-10-batches-bin",
    .shape = DIMS(1, 32, 32, 3),
    .classes = {ten_classes, COUNT_OF(ten_classes)},
    .train = {{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
               "data_batch_5.bin"},
              50000},
    .test = {{"test_batch.bin"}, 10000},
    .add_file = add_file,
    .label_bytes = 1,
};

// clang-format off
static const char *hundred_classes[] = {
    "apple", "aquarium_fish", "baby", "bear", "beaver", "bed", "bee", "beetle", "bicycle", "bottle",
    "bowl", "boy", "bridge", "bus", "butterfly", "camel", "can", "castle", "caterpillar", "cattle",
    "chair", "chimpanzee", "clock", "cloud", "cockroach", "couch", "crab", "crocodile", "cup", "dinosaur",
    "dolphin", "elephant", "flatfish", "forest", "fox", "girl", "hamster", "house", "kangaroo", "keyboard",
    "lamp", "lawn_mower", "leopard", "lion", "lizard", "lobster", "man", "maple_tree", "motorcycle", "mountain",
    "mouse", "mushroom", "oak_tree", "orange", "orchid", "otter", "palm_tree", "pear", "pickup_truck", "pine_tree",
    "plain", "plate", "poppy", "porcupine", "possum", "rabbit", "raccoon", "ray", "road", "rocket",
    "rose", "sea", "seal", "shark", "shrew", "skunk", "skyscraper", "snail", "snake", "spider",
    "squirrel", "streetcar", "sunflower", "sweet_pepper", "table", "tank", "telephone", "television", "tiger", "tractor",
    "train", "trout", "tulip", "turtle", "wardrobe", "whale", "willow_tree", "wolf", "woman", "worm",
};
// clang-format on

static const Published cifar100 = {
    .mirrors = mirrors,
    .downloads = {{"cifar-100-binary.tar.gz", 168513733,
                   "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"}},
    .subfolder = "cifar-100-binary",
    .shape = DIMS(1, 32, 32, 3),
    .classes = {hundred_classes, COUNT_OF(hundred_classes)},
    .train = {{"train.bin"}, 50000},
    .test = {{"test.bin"}, 10000},
    .add_file = add_file,
    .label_bytes = 2,
};

const DataType cifar10_data = {"cifar10", "32x32 colour photos in 10 classes", .open = published_open,
                               .published = &cifar10};
const DataType cifar100_data = {"cifar100", "32x32 colour photos in 100 classes", .open = published_open,
                                .published = &cifar100};
