// The worst samples of a review: as the `worst` of an event, as text, and as a section of a page.
#pragma once

#include <stdio.h>

#include "core/engine/network.h"
#include "core/engine/review.h"

// The review is sorted. NULL after an error.
json_t *mistakes_to_json(const Review *review, const Network *network);

void mistakes_print(FILE *out, const json_t *worst);

// As pictures where the samples are images, and otherwise as a table.
bool mistakes_write(FILE *out, const Review *review, const Network *network, const char *caption);
