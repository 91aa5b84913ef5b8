// A thread that exchanges weights and gradients with the other ranks while the pass goes on.
#pragma once

#include "core/ops/exchange.h"
#include "core/ranks/transport.h"

typedef struct {
    ExchangeKind kind;
    void *values;
    int64_t bytes;
} Parcel;

// On the calling thread.
bool parcel_exchange(Transport *transport, Parcel parcel);

typedef struct Courier Courier;

Courier *courier_start(Transport *transport);
void courier_stop(Courier *courier); // takes NULL too

bool courier_add(Courier *courier, Parcel parcel);

// Until at most `pending` parcels are left. With none left, the transport is free for other exchanges.
bool courier_wait(Courier *courier, int pending);
