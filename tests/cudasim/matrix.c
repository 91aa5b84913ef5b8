#include "tests/cudasim/matrix.h"

#include "tests/cudasim/base.h"

#include <string.h>

#ifdef __x86_64__
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

enum { LANES = 8, TILE_ROWS = 4, TILE_COLUMNS = 2 * LANES, PANEL_DEPTH = 256 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

// A strip of b, contiguous and padded with zeros, that stays in cache while all rows of a pass by.
typedef struct {
    Vector rows[PANEL_DEPTH][2];
    int64_t depth, columns;
} Panel;

static Matrix from_corner(Matrix matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row_step + column * matrix.column_step;
    return matrix;
}

static void fill_panel(Panel *panel, Matrix b) {
    for (int64_t k = 0; k < panel->depth; k++) {
        float row[TILE_COLUMNS] = {0};
        for (int64_t j = 0; j < panel->columns; j++)
            row[j] = b.data[k * b.row_step + j * b.column_step];
        memcpy(panel->rows[k], row, sizeof row);
    }
}

WIDEST_VECTORS static void multiply_tile(int64_t rows, const Matrix *a, const Panel *panel, const Matrix *c) {
    // A short tile repeats its last row, so that the loop below has one shape.
    const float *a_rows[TILE_ROWS];
    for (int i = 0; i < TILE_ROWS; i++)
        a_rows[i] = a->data + min64(i, rows - 1) * a->row_step;
    Vector sums[TILE_ROWS][2] = {0};
    for (int64_t k = 0; k < panel->depth; k++)
        for (int i = 0; i < TILE_ROWS; i++) {
            float factor = a_rows[i][k * a->column_step];
            sums[i][0] += factor * panel->rows[k][0];
            sums[i][1] += factor * panel->rows[k][1];
        }
    float tile[TILE_ROWS][TILE_COLUMNS];
    memcpy(tile, sums, sizeof tile);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < panel->columns; j++)
            c->data[i * c->row_step + j * c->column_step] += tile[i][j];
}

void multiply_add(int64_t rows, int64_t columns, int64_t depth, Matrix a, Matrix b, Matrix c) {
    Panel panel;
    for (int64_t k = 0; k < depth; k += PANEL_DEPTH)
        for (int64_t j = 0; j < columns; j += TILE_COLUMNS) {
            panel.depth = min64(PANEL_DEPTH, depth - k);
            panel.columns = min64(TILE_COLUMNS, columns - j);
            fill_panel(&panel, from_corner(b, k, j));
            for (int64_t i = 0; i < rows; i += TILE_ROWS) {
                Matrix a_tile = from_corner(a, i, k), c_tile = from_corner(c, i, j);
                multiply_tile(min64(TILE_ROWS, rows - i), &a_tile, &panel, &c_tile);
            }
        }
}
