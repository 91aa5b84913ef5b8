// The simulator's own tests: self-test [PATTERN]
#include "tests/cudasim/self-test/cases.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { MAX_CASES = 256, MAX_OWNED = 16, SECONDS_ALLOWED = 60 };

cudaStream_t stream, other_stream;

static struct {
    void *device, *pinned;
    cudaEvent_t event;
} owned[MAX_OWNED];
static int owned_count;

void expectation_failed(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    abort();
}

float *device_floats(size_t count) {
    EXPECT(owned_count < MAX_OWNED);
    OK(cudaMalloc(&owned[owned_count].device, count * sizeof(float)));
    return owned[owned_count++].device;
}

float *pinned_floats(size_t count) {
    EXPECT(owned_count < MAX_OWNED);
    OK(cudaMallocHost(&owned[owned_count].pinned, count * sizeof(float)));
    return owned[owned_count++].pinned;
}

cudaEvent_t event_with(unsigned flags) {
    EXPECT(owned_count < MAX_OWNED);
    OK(cudaEventCreateWithFlags(&owned[owned_count].event, flags));
    return owned[owned_count++].event;
}

cudaEvent_t new_event(void) {
    return event_with(cudaEventDisableTiming);
}

void wait_for(cudaStream_t waiter, cudaStream_t other) {
    cudaEvent_t event;
    OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    OK(cudaEventRecord(event, other));
    OK(cudaStreamWaitEvent(waiter, event, 0));
    OK(cudaEventDestroy(event));
}

void begin_capture(void) {
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
}

cudaGraphExec_t end_capture(void) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphDestroy(graph));
    return executable;
}

void upload(void *to, const void *from, size_t bytes) {
    OK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream));
}

void download(void *to, const void *from, size_t bytes) {
    OK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream));
    OK(cudaStreamSynchronize(stream));
}

float first_value(const float *device_values) {
    float value = 0;
    download(&value, device_values, sizeof value);
    return value;
}

// Errors are ignored here, for the cases without a device or with a failed one.
static void run_between_setup_and_release(const Case *test) {
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&other_stream, cudaStreamNonBlocking);
    test->program(test->variant);
    for (int i = 0; i < owned_count; i++) {
        cudaFree(owned[i].device);
        cudaFreeHost(owned[i].pinned);
        if (owned[i].event)
            cudaEventDestroy(owned[i].event);
    }
    cudaStreamDestroy(stream);
    cudaStreamDestroy(other_stream);
}

static _Noreturn void be_the_child(const Case *test, int seed, int messages) {
    fcntl(messages, F_SETFL, O_APPEND); // the trace may go there too
    dup2(messages, STDERR_FILENO);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL);
    alarm(SECONDS_ALLOWED);
    char seed_text[16];
    snprintf(seed_text, sizeof seed_text, "%d", seed);
    clearenv();
    setenv("CUDASIM_SEED", seed_text, 1);
    if (test->setting)
        putenv((char *)test->setting);
    run_between_setup_and_release(test);
    exit(0);
}

static void run_with_seed(const Case *test, int seed) {
    FILE *messages = tmpfile();
    assert_non_null(messages);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        be_the_child(test, seed, fileno(messages));
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    char text[2048] = "";
    assert_true(pread(fileno(messages), text, sizeof text - 1, 0) >= 0);
    fclose(messages);

    bool aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    if (test->complaint ? !aborted || !strstr(text, test->complaint) : status != 0 || *text)
        fail_msg("seed %d: wanted %s, got status %#x and: %s", seed,
                 test->complaint ? test->complaint : "silent success", (unsigned)status, text);
}

static void run_case(void **state) {
    const Case *test = *state;
    for (int seed = 0; seed <= test->seeds; seed++)
        run_with_seed(test, seed);
}

int main(int count, char **arguments) {
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const Case *groups[] = {memory_cases, stream_cases, capture_cases,     branch_cases,
                            kernel_cases, cublas_cases, cublaslt_cases,    cudnn_cases,
                            nccl_cases,   timing_cases, environment_cases, NULL};
    static struct CMUnitTest tests[MAX_CASES];
    size_t total = 0;
    for (const Case **group = groups; *group; group++)
        for (const Case *test = *group; test->name; test++) {
            EXPECT(total < MAX_CASES);
            tests[total++] = (struct CMUnitTest){test->name, run_case, .initial_state = (void *)test};
        }
    return _cmocka_run_group_tests("cudasim", tests, total, NULL, NULL) != 0;
}
