#include "core/families/resample.h"

#include <math.h>
#include <string.h>

enum { TAPS = 4 };

int grid_side(int64_t rows) {
    const int64_t side = rows > 1 ? llround(sqrt((double)(rows - 1))) : 0;
    return side * side == rows - 1 ? (int)side : 0;
}

static double cubic(double distance) {
    const double a = -0.75, x = fabs(distance);
    return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((x - 5) * x + 8) * x * a - 4 * a;
}

typedef struct {
    int64_t places[TAPS];
    double weights[TAPS];
} Taps;

static Taps taps_at(int place, int side, int new_side) {
    const double centre = (place + 0.5) * side / new_side - 0.5;
    Taps taps;
    for (int tap = 0; tap < TAPS; tap++) {
        const double at = floor(centre) - 1 + tap;
        taps.places[tap] = clamp64((int64_t)at, 0, side - 1);
        taps.weights[tap] = cubic(centre - at);
    }
    return taps;
}

void resample_grid(const float *from, int side, int width, int new_side, float *to) {
    memcpy(to, from, (size_t)width * sizeof *to);
    for (int64_t patch = 0; patch < (int64_t)new_side * new_side; patch++) {
        const Taps down = taps_at((int)(patch / new_side), side, new_side),
                   across = taps_at((int)(patch % new_side), side, new_side);
        for (int feature = 0; feature < width; feature++) {
            double sum = 0;
            for (int y = 0; y < TAPS; y++)
                for (int x = 0; x < TAPS; x++)
                    sum += down.weights[y] * across.weights[x] *
                           from[(1 + down.places[y] * side + across.places[x]) * width + feature];
            to[(1 + patch) * width + feature] = (float)sum;
        }
    }
}
