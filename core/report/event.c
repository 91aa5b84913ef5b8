#include "core/report/event.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/json.h"

Event event_new(const char *name) {
    Event event = event_part();
    event_text(&event, "event", name);
    return event;
}

void event_value(Event *event, const char *key, json_t *value) {
    event->broken |= json_object_set_new(event->fields, key, value) != 0;
}

void event_append(Event *event, json_t *array, json_t *item) {
    event->broken |= json_array_append_new(array, item) != 0;
}

void event_integer(Event *event, const char *key, int64_t value) {
    event_value(event, key, json_integer(value));
}

void event_real(Event *event, const char *key, double value) {
    event_value(event, key, isfinite(value) ? json_real(value) : json_null());
}

void event_text(Event *event, const char *key, const char *value) {
    event_value(event, key, json_from_path(value));
}

void event_flag(Event *event, const char *key, bool value) {
    event_value(event, key, json_boolean(value));
}

void event_add_advice(Event *event, const char *advice) {
    event->broken |= !advice;
    if (advice && *advice)
        event_text(event, "advice", advice);
}

bool event_is(const json_t *fields, const char *name) {
    return strcmp(json_text_at(fields, "event"), name) == 0;
}

ShortText format_count_at(const json_t *fields, const char *key) {
    return format_count(json_integer_at(fields, key));
}

ShortText format_bytes_at(const json_t *fields, const char *key) {
    return format_bytes(json_integer_at(fields, key));
}

const char *reason_in_words(const char *reason) {
    return strcmp(reason, "early_stop") == 0 ? "stopped early" : reason;
}

bool reason_is_resumable(const char *reason) {
    return strcmp(reason, "paused") == 0 || strcmp(reason, "interrupted") == 0;
}

// A stream that cannot be written does not stop a run; the program checks it as it exits.
bool event_send(Event event, Sink *sink) {
    if (!event.broken) {
        sink->show(sink, event.fields);
        fflush(sink->stream);
    }
    json_decref(event.fields);
    return !(event.broken || sink->broken) || fail("out of memory");
}

static void show_json(Sink *sink, const json_t *fields) {
    char *line = json_print(fields, JSON_REAL_PRECISION(10));
    if (line)
        fprintf(sink->stream, "%s\n", line);
    sink->broken |= !line;
    free(line);
}

Sink json_sink(FILE *stream) {
    return (Sink){show_json, NULL, stream};
}
