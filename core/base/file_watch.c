// A file's times say when to look, and hashes of its pieces say whether the contents are other ones. So a
// `touch` or a `chmod` costs no run, and a copy that keeps the times is still seen.
#include "core/base/file_watch.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "core/base/hash.h"
#include "core/base/path.h"

enum { MOST_DESCRIPTORS = 4096, HEADER_BYTES = 256, PIECES = 32, PIECE_BYTES = 1 << 20 };

typedef struct {
    bool is_open, is_watched, changed_early;
    struct stat status;
    _Atomic(const char *) read_as; // NULL until it is read
    uint64_t hashes[1 + PIECES];
} Watched;

static Watched files[MOST_DESCRIPTORS];
static int descriptor_bound;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void file_watch_opened(int descriptor, const struct stat *status) {
    if (descriptor >= MOST_DESCRIPTORS)
        return;
    pthread_mutex_lock(&lock);
    files[descriptor].is_open = true;
    files[descriptor].is_watched = false;
    files[descriptor].status = *status;
    descriptor_bound = (int)max64(descriptor_bound, descriptor + 1);
    pthread_mutex_unlock(&lock);
}

// Threads share the entry, so it is written only once.
void file_watch_read(int descriptor, const char *path) {
    if ((unsigned)descriptor < MOST_DESCRIPTORS &&
        !atomic_load_explicit(&files[descriptor].read_as, memory_order_relaxed))
        atomic_store(&files[descriptor].read_as, path);
}

void file_watch_closed(int descriptor) {
    if ((unsigned)descriptor >= MOST_DESCRIPTORS)
        return;
    pthread_mutex_lock(&lock);
    files[descriptor].is_open = files[descriptor].is_watched = false;
    pthread_mutex_unlock(&lock);
}

// The header, and then the start of each even share. Up to 32 MB, that is all of the file.
static Range piece_of(int64_t bytes, int index) {
    const Range share = index ? even_share(bytes, PIECES, index - 1) : (Range){0, min64(bytes, HEADER_BYTES)};
    return (Range){share.begin, min64(share.end, share.begin + PIECE_BYTES)};
}

// False where the file ends before the piece does.
static bool hash_piece(int descriptor, Range piece, uint64_t *value) {
    char block[64 << 10];
    Hash hash;
    hash_start(&hash);
    while (piece.begin < piece.end) {
        const size_t wanted = (size_t)min64(sizeof block, piece.end - piece.begin);
        const ssize_t got = TEMP_FAILURE_RETRY(pread(descriptor, block, wanted, piece.begin));
        if (got <= 0)
            return false;
        hash_add(&hash, block, (size_t)got);
        piece.begin += got;
    }
    *value = hash_value(&hash);
    return true;
}

static void begin_watching(int descriptor) {
    Watched *file = &files[descriptor];
    struct stat now;
    // A library may have taken over the descriptor, and closed it.
    file->is_watched = file->is_open && fstat(descriptor, &now) == 0 && is_same_file(&now, &file->status);
    if (!file->is_watched)
        return;
    atomic_store(&file->read_as, NULL);
    file->changed_early = !is_same_size_and_mtime(&now, &file->status);
    for (const Watched *other = files; other < file; other++) // each array of an archive opens it again
        if (other->is_watched && is_same_file(&other->status, &now)) {
            memcpy(file->hashes, other->hashes, sizeof file->hashes);
            return;
        }
    for (int i = 0; i <= PIECES; i++)
        hash_piece(descriptor, piece_of(file->status.st_size, i), &file->hashes[i]);
}

void file_watch_begin(void) {
    pthread_mutex_lock(&lock);
    for (int descriptor = 0; descriptor < descriptor_bound; descriptor++)
        begin_watching(descriptor);
    pthread_mutex_unlock(&lock);
}

static bool has_changed(int descriptor) {
    Watched *file = &files[descriptor];
    const int64_t bytes = file->status.st_size;
    struct stat now;
    if (file->changed_early)
        return true;
    if (fstat(descriptor, &now) != 0)
        return false;
    const bool looks_unwritten = is_same_size_and_mtime(&now, &file->status);
    if (looks_unwritten && is_same_time(now.st_ctim, file->status.st_ctim))
        return false;
    bool is_cut = now.st_size < bytes;
    for (int i = 0; i <= PIECES; i++) {
        uint64_t hash = 0;
        if (!hash_piece(descriptor, piece_of(bytes, i), &hash))
            is_cut = true;
        else if (hash != file->hashes[i])
            return true;
    }
    if (is_cut)
        return false;
    const bool has_gaps = now.st_size > bytes || bytes > (int64_t)PIECES * PIECE_BYTES;
    if (has_gaps && !looks_unwritten)
        return true; // the change may lie outside the pieces
    file->status = now;
    return false;
}

bool file_watch_check(void) {
    bool ok = true;
    pthread_mutex_lock(&lock);
    for (int descriptor = 0; ok && descriptor < descriptor_bound; descriptor++) {
        const char *path = files[descriptor].is_watched ? atomic_load(&files[descriptor].read_as) : NULL;
        if (path && has_changed(descriptor))
            ok = refuse("%s was changed while it was being read", path);
    }
    pthread_mutex_unlock(&lock);
    return ok;
}
