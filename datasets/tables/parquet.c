#include "datasets/tables/parquet.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/environment.h"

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

// A namespace of its own lets it bring a newer C++ library than the one that oneDNN has loaded.
static bool load(Duck *duck) {
    const char *given = environment_value("TRAINER_DUCKDB");
    void *library = dlmopen(LM_ID_NEWLM, given ? given : "libduckdb.so", RTLD_NOW);
#define LOAD(name) (*(void **)&duck->name = dlsym(library, "duckdb_" #name))
    return (library && LOAD(open) && LOAD(connect) && LOAD(query) && LOAD(result_error)) ||
           refuse(
               "a Parquet file needs DuckDB's library (%s). 'conda install -c conda-forge libduckdb' or the "
               "download at duckdb.org has libduckdb.so; set TRAINER_DUCKDB to its path. Or save the table "
               "as CSV",
               dlerror());
}

// Both files go by their descriptors, so that no name of the user's is read as SQL or as a pattern.
static bool copy_out(const InputFile *file, const Scratch *csv) {
    Duck duck;
    char query[512];
    void *database = NULL, *connection = NULL;
    DuckResult result = {0};
    snprintf(query, sizeof query,
             "SET autoinstall_known_extensions = false; SET temp_directory = ''; "
             "COPY (SELECT * FROM read_parquet('/proc/self/fd/%d')) TO '%s' "
             "(FORMAT csv, HEADER, USE_TMP_FILE false)",
             file->descriptor, csv->path);
    return load(&duck) &&
           ((duck.open(NULL, &database) == 0 && duck.connect(database, &connection) == 0) ||
            fail("cannot start DuckDB")) &&
           (duck.query(connection, query, &result) == 0 ||
            refuse("DuckDB cannot read it: %.500s", duck.result_error(&result)));
}

// DuckDB's memory, its threads and its second C library all end with the child.
static bool copy_out_in_child(const InputFile *file, const Scratch *csv, Error *shared) {
    int status = 0;
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        const bool ok = copy_out(file, csv);
        *shared = *error_last();
        _exit(!ok);
    }
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return fail("cannot start DuckDB: %s", strerror(errno));
    if (WIFSIGNALED(status))
        return fail("DuckDB was stopped while reading it: %s", strsignal(WTERMSIG(status)));
    return status == 0 ||
           (shared->kind == ERROR_INPUT ? refuse("%s", shared->message) : fail("%s", shared->message));
}

bool parquet_to_csv(const TextOrigin *origin, Scratch *csv) {
    InputFile file = {0};
    if (!scratch_open(csv) || !input_open(&file, readable_path(origin)))
        return false;
    Error *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const bool ok = shared == MAP_FAILED ? fail("out of memory") : copy_out_in_child(&file, csv, shared);
    if (!ok)
        error_prepend("%s: ", origin->name);
    if (shared != MAP_FAILED)
        munmap(shared, sizeof *shared);
    input_close(&file);
    return ok;
}
