// Samples without targets, gathered into batches for `predict`.
#pragma once

#include "core/base/lines.h"
#include "core/data/source.h"
#include "datasets/cache/text_file.h"

typedef struct {
    int64_t number;      // from 1
    const char *name;    // NULL for one that goes by its number
    TokenCount tokens;   // of its text, if it has one
    const char *problem; // why it could not be read; otherwise NULL
    struct {
        int width, height;
        const char *place; // the end of its name: its path in the folder that was given, or the file's name
    } photo;
    const char *truths; // of a split's sample: a JSON list, with that of each output; otherwise NULL
} Query;

// The keys that make a series of rows.
typedef struct {
    int window; // 0 for none
    int horizon, forecast, stride;
    const Node *group; // a list of columns; may be NULL
    const char *time;  // a column, auto or none; may be NULL
} SeriesSettings;

typedef struct Queries Queries;
struct Queries {
    const Schema *known;
    const void *options; // the data type's own; NULL for another type's reader
    void *state;         // the QueryReader's own; zeroed at first
    int64_t line;        // of standard input, from 1

    // [capacity, ...]. A record is a sample's inputs, one after the other: tokens, or floats in the model's
    // shape that are not normalised. Bytes have become 0..1.
    float *records;
    Query *items;
    int count, capacity;
    int64_t total;
    Pool pool; // for what the items point to; freed with each batch
    bool (*answer)(Queries *queries);

    const Node *archive_inputs; // the arrays to take from an .npz; NULL for those of the inputs' names
    Encoding encoding;
    TokenCount tokens, next_tokens; // of all texts so far, and of the next sample's
    int threads;
    bool locates; // the model gives masks or boxes, so it sees all of a photo

    // For a series, `known` describes one row. Each row that fills the window is answered.
    const SeriesSettings *series; // NULL for none
    int window, held;
    float *history; // [window, features]
};

// How a type of data is read for prediction.
typedef struct {
    bool (*read_files)(Queries *queries, const char *const *paths, int count);
    bool (*read_line)(Queries *queries, char *line); // which is gone by the time of its answer
    size_t state_size;
    void (*close)(void *state); // may be NULL
} QueryReader;

// The values in a record before this input; its size, for the count of inputs.
static inline int64_t query_values(const Schema *known, int inputs) {
    int64_t values = 0;
    for (int i = 0; i < inputs; i++)
        values += shape_count(known->fields[i].shape);
    return values;
}

// Where this input of the next sample goes.
static inline float *queries_next_input(const Queries *queries, int input) {
    const Schema *known = queries->known;
    return (queries->window ? queries->history : queries->records) +
           (queries->window ? queries->held : queries->count) * query_values(known, known->inputs) +
           query_values(known, input);
}

// Adds the sample at queries_next_input or, unless it was `read`, the current error in its place.
// A batch is answered as soon as it is full.
bool queries_add(Queries *queries, const char *name, bool read);

// Answers what is waiting.
bool queries_flush(Queries *queries);

// Gives each line to `read_line`, counting them, and answers the batch whenever the next line has yet to
// come. It frees `lines`.
bool queries_read_lines(Queries *queries, Lines *lines, bool (*read_line)(Queries *queries, char *line));
