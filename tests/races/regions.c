// ThreadSanitizer cannot see into libgomp, so this tells it the order that a parallel region imposes.
#include <sanitizer/tsan_interface.h>

typedef void Body(void *data);

void run_region(Body *body, void *data, unsigned threads, unsigned flags) __asm__("__real_GOMP_parallel");
void run_ordered_region(Body *body, void *data, unsigned threads,
                        unsigned flags) __asm__("__wrap_GOMP_parallel");

typedef struct {
    Body *body;
    void *data;
    char start, end; // only their addresses count
} Region;

static void run_member(void *context) {
    Region *region = context;
    __tsan_acquire(&region->start);
    region->body(region->data);
    __tsan_release(&region->end);
}

void run_ordered_region(Body *body, void *data, unsigned threads, unsigned flags) {
    Region region = {body, data};
    __tsan_release(&region.start);
    run_region(run_member, &region, threads, flags);
    __tsan_acquire(&region.end);
}
