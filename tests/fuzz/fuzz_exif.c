// An EXIF block by itself, so that a read past its end is not hidden by the photo around it.
#include "datasets/photos/exif.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int orientation = exif_orientation(data, (int64_t)size);
    fuzz_require(orientation >= 1 && orientation <= 8, "an orientation from 1 to 8");
    return 0;
}
