// Everything that a command reports is an event: a JSON object whose first field names it.
// Sinks show or store events, so every form of output says the same.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/text.h"

// A failed allocation marks the event, so that only sending it needs a check.
typedef struct {
    json_t *fields;
    bool broken;
} Event;

Event event_new(const char *name);
void event_value(Event *event, const char *key, json_t *value); // takes over `value`
void event_integer(Event *event, const char *key, int64_t value);
void event_real(Event *event, const char *key, double value); // null where not finite
void event_text(Event *event, const char *key, const char *value);
void event_flag(Event *event, const char *key, bool value);
void event_append(Event *event, json_t *array, json_t *item); // takes over `item`

// An object inside an event is built like one, and then handed over with its mark.
static inline Event event_part(void) {
    return (Event){.fields = json_object()};
}

static inline json_t *event_adopt(Event *event, Event part) {
    event->broken |= part.broken;
    return part.fields;
}
void event_add_advice(Event *event, const char *advice); // empty for none; NULL after a failed allocation

bool event_is(const json_t *fields, const char *name);

// A whole number of an event, as format_count and format_bytes give it.
ShortText format_count_at(const json_t *fields, const char *key);
ShortText format_bytes_at(const json_t *fields, const char *key);

// For the `reason` of a `done`: how people are told it, and whether a resume would go on.
const char *reason_in_words(const char *reason);
bool reason_is_resumable(const char *reason);

// Where the work stands. It is known without asking the device, so it can come often.
typedef struct {
    int64_t step, steps, steps_per_epoch, batch_size;
    double validated; // the share of a validation in progress; 0 while training
} Tick;

typedef struct Sink Sink;
struct Sink {
    void (*show)(Sink *sink, const json_t *fields);
    void (*tick)(Sink *sink, const Tick *tick); // may be NULL
    FILE *stream;
    bool broken; // it lacked the memory to show an event
};

// Shows the event, flushes the sink's stream, and frees the event.
bool event_send(Event event, Sink *sink);

// One JSON object on each line.
Sink json_sink(FILE *stream);
