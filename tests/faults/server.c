// Runs the program once for each line of standard input, in a fork, so that its libraries are linked only
// once. A line is [KIND, EFFECT, AT, [ARGUMENT, ...]], and the answer is a line that says how the run went.
#include "tests/faults/fault.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 32, MOST_DESCRIPTORS = 32, HANG_SECONDS = 120 };

static const char *const kinds[KIND_COUNT] = {"allocation", "write", "sync", "rename", "free"};
static const char *const effects[EFFECT_COUNT] = {"once", "onward", "kill", "trace"};

int __real_main(int count, char **arguments);

static void need(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "the fault server needs %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static int place_of(const char *name, const char *const *names, int count) {
    while (count-- > 0 && strcmp(name, names[count]) != 0)
        continue;
    need(count >= 0, "a known kind and effect");
    return count;
}

static int count_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

// `streams` take the places of standard input, output and error.
_Noreturn static void run_program(Trial *shared, const json_t *words, const int streams[3]) {
    char *arguments[MOST_ARGUMENTS + 2] = {"trainer"};
    int count = 1;
    for (; count <= min64(MOST_ARGUMENTS, (int64_t)json_array_size(words)); count++)
        arguments[count] = (char *)json_string_value(json_array_get(words, (size_t)count - 1));
    for (int i = 0; i < 3; i++)
        dup2(streams[i], i);
    disk_take_stdout();
    alarm(HANG_SECONDS);
    int descriptors = count_descriptors();
    trial = shared;
    int status = __real_main(count, arguments);
    trial = NULL;
    fflush(stdout);
    shared->leaked_descriptors = count_descriptors() - descriptors;
    memory_count_leaks(shared);
    _exit(status);
}

// As addr2line takes it.
static json_t *place_in_code(const void *address) {
    Dl_info found;
    return address && dladdr(address, &found)
               ? json_pack("[sI]", found.dli_fname,
                           (json_int_t)((const char *)address - (const char *)found.dli_fbase - 1))
               : json_null();
}

// It empties the stream for the next run.
static json_t *take_output(int descriptor) {
    size_t bytes = (size_t)lseek(descriptor, 0, SEEK_CUR);
    char *text = malloc(bytes + 1);
    need(text && pread(descriptor, text, bytes, 0) == (ssize_t)bytes, "the program's output");
    json_t *output = json_stringn(text, bytes);
    free(text);
    lseek(descriptor, 0, SEEK_SET);
    return output ? output : json_string("(not UTF-8)");
}

static json_t *describe(const Trial *ended, int status, const int streams[3]) {
    json_t *counts = json_object(), *frames = json_array(), *callers = json_array();
    for (int i = 0; ended->effect == TRACES && i < min64(ended->counts[ended->kind], MOST_TRACED); i++)
        json_array_append_new(callers, json_integer(traced[i]));
    for (int kind = 0; kind < KIND_COUNT; kind++)
        json_object_set_new(counts, kinds[kind], json_integer(ended->counts[kind]));
    for (int i = 0; i < ended->frame_count; i++)
        json_array_append_new(frames, place_in_code(ended->frames[i]));
    return json_pack("{s:i, s:o, s:o, s:o, s:s, s:s, s:o, s:i, s:i, s:o, s:o}", "status",
                     WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status), "stdout",
                     take_output(streams[1]), "stderr", take_output(streams[2]), "counts", counts, "call",
                     ended->call, "target", ended->target, "frames", frames, "leaked_blocks",
                     ended->leaked_blocks, "leaked_descriptors", ended->leaked_descriptors, "leaker",
                     place_in_code(ended->leaker), "callers", callers);
}

static void serve(const char *line, Trial *shared, const int streams[3]) {
    json_t *request = json_loads(line, 0, NULL), *words = NULL;
    const char *kind = "", *effect = "";
    int at = 0, status = 0;
    need(json_unpack(request, "[ssio]", &kind, &effect, &at, &words) == 0, "[KIND, EFFECT, AT, ARGUMENTS]");
    *shared = (Trial){place_of(kind, kinds, KIND_COUNT), place_of(effect, effects, EFFECT_COUNT), at};
    pid_t child = fork();
    if (child == 0)
        run_program(shared, words, streams);
    need(child > 0 && waitpid(child, &status, 0) == child, "a process");
    json_t *answer = describe(shared, status, streams);
    need(json_dumpf(answer, stdout, 0) == 0 && putchar('\n') && fflush(stdout) == 0, "its reader");
    json_decref(answer);
    json_decref(request);
}

static void *share(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(memory != MAP_FAILED, "shared memory");
    return memory;
}

WRAP(int, main, (int count, char **arguments)) {
    (void)arguments;
    need(count == 1, "no arguments");
    Trial *shared = share(sizeof *shared);
    traced = share(MOST_TRACED * sizeof *traced);
    const int streams[] = {memfd_create("stdin", 0), memfd_create("stdout", 0), memfd_create("stderr", 0)};
    need(streams[0] >= 0 && streams[1] >= 0 && streams[2] >= 0, "files in memory");
    memory_find_libraries();
    // Each of these keeps memory from its first call on.
    backtrace(shared->frames, MOST_FRAMES);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    for (char line[1 << 14]; fgets(line, sizeof line, stdin);)
        serve(line, shared, streams);
    _exit(EXIT_SUCCESS); // LeakSanitizer cannot tell what the dynamic linker took through the shim
}
