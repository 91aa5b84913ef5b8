// MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf) in the IDX format:
// two zero bytes, a type, the rank, each size as a big-endian 32-bit number, and then the values.
#include <string.h>

#include "datasets/published/published.h"

enum { IMAGES, LABELS, TYPE_BYTES = 8, MAGIC_BYTES = 4 };

static bool add_file(const Published *set, Records *records, int place, const Member *member) {
    int rank = place == IMAGES ? 3 : 1;
    int64_t header_bytes = MAGIC_BYTES + 4 * rank, values = place == IMAGES ? shape_count(set->shape) : 1;
    Part *part = records->parts;
    part->arrays[place] = (StoredArray){.file = member->file,
                                        .offset = member->offset + header_bytes,
                                        .stride = values,
                                        .values = values,
                                        .type = {NUMBER_UNSIGNED, 1}};
    unsigned char header[MAGIC_BYTES + 4 * 3] = {0};
    if (!input_read(&member->file, member->offset, header, header_bytes))
        return false;
    if (memcmp(header, (unsigned char[]){0, 0, TYPE_BYTES, (unsigned char)rank}, MAGIC_BYTES) != 0)
        return refuse("%s is not an IDX file of %s", member->name, place == IMAGES ? "images" : "labels");
    int64_t sizes[3] = {0};
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = (int64_t)number_at((NumberType){NUMBER_UNSIGNED, 4, true}, header + MAGIC_BYTES, axis);
    if (place == IMAGES && (sizes[1] != set->shape.dims[1] || sizes[2] != set->shape.dims[2]))
        return refuse("%s has images of %.0fx%.0f, not %dx%d", member->name, (double)sizes[1],
                      (double)sizes[2], set->shape.dims[1], set->shape.dims[2]);
    if (member->bytes < header_bytes + sizes[0] * values)
        return refuse("%s is cut short: it should hold %s samples", member->name,
                      format_count(sizes[0]).text);
    if (place == LABELS && sizes[0] != part->count)
        return refuse("%s has %s labels for %s images", member->name, format_count(sizes[0]).text,
                      format_count(part->count).text);
    part->count = sizes[0];
    records->part_count = 1;
    return true;
}

#define IDX_SET                                                                                            \
    .shape = DIMS(1, 28, 28, 1), .train = {{"train-images-idx3-ubyte", "train-labels-idx1-ubyte"}, 60000}, \
    .test = {{"t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"}, 10000}, .add_file = add_file

static const char *digits[] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"};

static const Published mnist = {
    .mirrors =
        "https://storage.googleapis.com/cvdf-datasets/mnist/ https://ossci-datasets.s3.amazonaws.com/mnist/",
    .downloads =
        {
            {"train-images-idx3-ubyte.gz", 9912422,
             "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
            {"train-labels-idx1-ubyte.gz", 28881,
             "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
            {"t10k-images-idx3-ubyte.gz", 1648877,
             "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
            {"t10k-labels-idx1-ubyte.gz", 4542,
             "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"},
        },
    .subfolder = "MNIST/raw",
    .classes = {digits, COUNT_OF(digits)},
    IDX_SET,
};

static const char *garments[] = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                                 "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};

static const Published fashion_mnist = {
    .mirrors = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    .downloads =
        {
            {"train-images-idx3-ubyte.gz", 26421880,
             "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"},
            {"train-labels-idx1-ubyte.gz", 29515,
             "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"},
            {"t10k-images-idx3-ubyte.gz", 4422102,
             "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"},
            {"t10k-labels-idx1-ubyte.gz", 5148,
             "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"},
        },
    .system_folder = "/usr/share/datasets/fashion-mnist",
    .subfolder = "FashionMNIST/raw",
    .classes = {garments, COUNT_OF(garments)},
    IDX_SET,
};

const DataType mnist_data = {"mnist", "28x28 handwritten digits", .open = published_open,
                             .published = &mnist};
const DataType fashion_mnist_data = {"fashion_mnist", "28x28 grey photos of clothes in 10 classes",
                                     .open = published_open, .published = &fashion_mnist};
