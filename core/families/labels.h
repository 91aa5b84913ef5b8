// Matches the labels of a pretrained head with the classes of the data, whatever their letter case.
#pragma once

#include "core/data/codec.h"

// In the same order. Classes that are numbered from 0 are the labels' ids.
bool labels_are_classes(const Names *labels, const Names *classes);

// Puts the classes in the labels' order, where they are the same but for that.
bool labels_order_classes(Pool *pool, const Names *labels, Names *classes);
