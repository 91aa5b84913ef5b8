#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cmd/command.h"
#include "core/base/encoding.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/report/terminal.h"
#include "datasets/cache/cache.h"

// A folder's photos are compared when it is next used, so here it only has to exist.
static const char *status_of(const Prepared *prepared, const char *path) {
    CacheKey key = {.path = prepared->original};
    if (!prepared->description)
        return ends_with(path, ".partial") ? "unfinished" : "damaged";
    if (!path_exists(key.path))
        return "original gone";
    return path_is_folder(key.path) || (cache_state_of_file(&key) && key.state == prepared->state)
               ? "kept"
               : "outdated";
}

static bool remove_entry(const char *folder, const char *path, bool *removed) {
    int lock = -1;
    *removed = cache_lock(folder, path_name(path), false, &lock);
    if (!*removed) {
        note("%s stays: %s", path, error_last()->message);
        return error_last()->kind == ERROR_INPUT;
    }
    bool ok = unlink(path) == 0 || errno == ENOENT || fail("cannot remove %s: %s", path, strerror(errno));
    close(lock);
    return ok;
}

typedef struct {
    const char *folder, *only; // `only` may be NULL
    bool clears;
    Event event;
    json_t *entries;
    int64_t bytes;
} Listing;

static bool visit(Pool *pool, Listing *listing, const char *path) {
    Prepared prepared;
    struct stat status;
    const char *original = prepared_open(path, &prepared) ? prepared.original : "",
               *kind = json_text_at(prepared.description, "kind");
    bool wanted = stat(path, &status) == 0 && (!listing->only || path_is_under(original, listing->only));
    bool ok = !wanted || !listing->clears || remove_entry(listing->folder, path, &wanted);
    if (ok && wanted) {
        listing->bytes += status.st_size;
        event_append(&listing->event, listing->entries,
                     json_pack("{s:s, s:s%, s:I, s:s}", "original", name_to_utf8(pool, original), "kind",
                               kind, strcspn(kind, " "), "bytes", (json_int_t)status.st_size, "status",
                               listing->clears ? "removed" : status_of(&prepared, path)));
    }
    prepared_close(&prepared);
    return ok;
}

static void show_cache(Sink *sink, const json_t *fields) {
    FILE *out = sink->stream;
    const json_t *entries = json_object_get(fields, "entries");
    bool cleared = json_flag_at(fields, "cleared");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        fprintf(out, "%10s  %-10s  %-13s  ", format_bytes_at(entry, "bytes").text,
                json_text_at(entry, "kind"), json_text_at(entry, "status"));
        print_plain(out, json_text_at(entry, "original"));
        fputc('\n', out);
    }
    fprintf(out, "%10s  %s ", format_bytes_at(fields, "bytes").text, cleared ? "freed in" : "in");
    print_plain(out, json_text_at(fields, "folder"));
    fputs(cleared || !json_array_size(entries) ? "\n" : "; 'trainer cache clear' removes it\n", out);
}

// Only what is named like an entry, in case TRAINER_DATA is a folder that holds other things.
static bool visit_all(Pool *pool, Listing *listing) {
    Names paths;
    if (!folder_list(pool, listing->folder, cache_is_entry, strcmp, &paths))
        return errno == ENOENT;
    for (int i = 0; i < paths.count; i++)
        if (!visit(pool, listing, paths.names[i]))
            return false;
    return true;
}

static bool manage_cache(Invocation *invocation) {
    const char *action = invocation->operands[0], *original = invocation->operands[1];
    if (action && strcmp(action, "clear") != 0 && strcmp(action, "list") != 0)
        return refuse("expected list or clear, but found '%.100s'", action);
    if (invocation->override_count)
        return refuse("'%.100s' changes nothing here; the variable TRAINER_DATA says where the cache is",
                      invocation->overrides[0]);
    Listing listing = {.folder = data_folder(invocation->pool, "prepared"),
                       .only = original ? cache_original(invocation->pool, original) : NULL,
                       .clears = action && strcmp(action, "clear") == 0,
                       .event = event_new("cache"),
                       .entries = json_array()};
    bool ok = listing.folder && (listing.only || !original) && visit_all(invocation->pool, &listing);
    event_text(&listing.event, "folder", ok ? listing.folder : "");
    event_flag(&listing.event, "cleared", listing.clears);
    event_integer(&listing.event, "bytes", listing.bytes);
    event_value(&listing.event, "entries", listing.entries);
    if (!ok)
        json_decref(listing.event.fields);
    return ok && command_report(invocation, listing.event, show_cache);
}

const Command cache_command = {
    .name = "cache",
    .operands = "[list|clear] [PATH]",
    .summary = "show or remove the prepared copies of data",
    .most_operands = 2,
    .details = "Tables, photos and packed files are prepared once, into $TRAINER_DATA/prepared.\n"
               "'clear' removes those copies, or only the ones made from what is in PATH. It never touches "
               "your own\n"
               "files or downloads, and a run that is using a copy goes on unharmed.",
    .run = manage_cache,
};
