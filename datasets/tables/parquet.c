#include "datasets/tables/parquet.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// The little that is used of DuckDB's C interface, whose header few systems have. A call returns 0 when it
// works.
typedef struct {
    uint64_t opaque[6];
} DuckResult;

typedef struct {
    int (*open)(const char *path, void **database);
    int (*connect)(void *database, void **connection);
    int (*query)(void *connection, const char *query, DuckResult *result);
    const char *(*result_error)(DuckResult *result);
    void (*destroy_result)(DuckResult *result);
    void (*disconnect)(void **connection);
    void (*close)(void **database);
} Duck;

static const char *readable_path(const TextOrigin *origin) {
    return origin->path ? origin->path : origin->name;
}

// It ends as it starts.
bool is_parquet(const TextOrigin *origin) {
    InputFile file = {0};
    char ends[8] = "";
    const bool is = !is_pipe(readable_path(origin)) && input_open(&file, readable_path(origin)) &&
                    file.bytes > (int64_t)sizeof ends && input_read(&file, 0, ends, 4) &&
                    input_read(&file, file.bytes - 4, ends + 4, 4) &&
                    memcmp(ends, "PAR1PAR1", sizeof ends) == 0;
    input_close(&file);
    return is;
}

static bool load(Duck *duck, const char *path) {
    const char *given = getenv("TRAINER_DUCKDB");
    void *library = dlopen(given && *given ? given : "libduckdb.so", RTLD_NOW | RTLD_LOCAL);
#define LOAD(name) (*(void **)&duck->name = dlsym(library, "duckdb_" #name))
    return (library && LOAD(open) && LOAD(connect) && LOAD(query) && LOAD(result_error) &&
            LOAD(destroy_result) && LOAD(disconnect) && LOAD(close)) ||
           refuse("%s is a Parquet file, which needs DuckDB's library (%s). 'conda install -c conda-forge "
                  "libduckdb' or the download "
                  "at duckdb.org has libduckdb.so; set TRAINER_DUCKDB to its path. Or save the table as CSV",
                  path, dlerror());
}

// Both files go by their descriptors, so that no name of the user's is read as SQL or as a pattern.
static bool copy_out(const Duck *duck, const InputFile *file, const Scratch *csv) {
    char query[512];
    void *database = NULL, *connection = NULL;
    DuckResult result = {0};
    snprintf(query, sizeof query,
             "SET autoinstall_known_extensions = false; SET temp_directory = ''; "
             "COPY (SELECT * FROM read_parquet('/proc/self/fd/%d')) TO '%s' (FORMAT csv, HEADER, "
             "USE_TMP_FILE false)",
             file->descriptor, csv->path);
    bool ok = (duck->open(NULL, &database) == 0 && duck->connect(database, &connection) == 0) ||
              fail("cannot start DuckDB");
    ok = ok && (duck->query(connection, query, &result) == 0 ||
                refuse("DuckDB cannot read it: %.500s", duck->result_error(&result)));
    duck->destroy_result(&result);
    duck->disconnect(&connection);
    duck->close(&database);
    return ok;
}

bool parquet_to_csv(const TextOrigin *origin, Scratch *csv) {
    Duck duck;
    InputFile file = {0};
    if (!load(&duck, origin->name) || !scratch_open(csv) || !input_open(&file, readable_path(origin)))
        return false;
    const bool ok = copy_out(&duck, &file, csv);
    if (!ok)
        error_prepend("%s: ", origin->name);
    input_close(&file);
    return ok;
}
