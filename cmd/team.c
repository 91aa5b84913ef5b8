#include "cmd/team.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/messages.h"
#include "core/base/notice.h"
#include "core/config/yaml.h"
#include "core/ranks/forked.h"
#include "core/store/run_folder.h"
#include "kernels/mpi/host/launcher.h"

static bool open_ranks(Invocation *invocation, Transport *transport) {
    if (transport)
        messages_listen(transport->rank > 0);
    return transport && ranks_open(&invocation->ranks, transport, messages_print_error);
}

static bool join(Invocation *invocation) {
    // mpirun makes standard output a terminal even where its own is a file.
    if (getenv("OMPI_COMM_WORLD_SIZE") && !isatty(STDERR_FILENO))
        setenv("NO_COLOR", "1", 0);
    return !launched_with_others() || open_ranks(invocation, launcher_join());
}

bool team_join(Invocation *invocation) {
    if (!join(invocation))
        return false;
    launcher_note_limits();
    return true;
}

// The first exchange of a rank that has good arguments is such an agreement too.
bool team_refuse(Invocation *invocation) {
    Error reason = *error_last();
    bool joined = join(invocation);
    *error_last() = reason;
    return joined && ranks_agree(&invocation->ranks, false);
}

static bool check_config(Ranks *ranks, const Node *config, const char *stop_after) {
    Pool *pool = config->document->pool;
    const char *own = yaml_write(config), *text = own ? ranks_broadcast_text(ranks, pool, own) : NULL;
    const char *first_stop = text ? ranks_broadcast_text(ranks, pool, stop_after) : NULL;
    const Node *first = first_stop ? yaml_read((Document){pool, "rank 0"}, text, strlen(text)) : NULL;
    return first && ranks_agree(ranks, run_configs_match_across_ranks(config, first) &&
                                           (strcmp(stop_after, first_stop) == 0 ||
                                            refuse("--stop-after is not the same as on rank 0")));
}

bool team_start(Invocation *invocation, const Job *job) {
    Ranks *ranks = &invocation->ranks;
    const Node *devices = job->settings.device;
    if (!ranks->transport && devices->kind == NODE_LIST && devices->count > 1 &&
        !open_ranks(invocation, fork_ranks(devices->count)))
        return false;
    ranks_watch(ranks, job->settings.rank_timeout.amount, false);
    return ranks->count == 1 || check_config(ranks, job->config, format_span(job->stop_after).text);
}

bool team_check_data(Ranks *ranks, const Data *data) {
    uint64_t first = data->dataset.fingerprint;
    return ranks_broadcast(ranks, &first, sizeof first) &&
           ranks_agree(ranks, first == data->dataset.fingerprint ||
                                  refuse("the data in %s is not the data that rank 0 has",
                                         data->dataset.train.source->name));
}

typedef struct {
    char name[sizeof((Backend *)0)->name], identity[sizeof((Backend *)0)->identity];
    int gpu, precision, threads;
} Seat;

static bool check_seats(const Ranks *ranks, const Seat *seats) {
    const Seat *own = &seats[ranks->rank];
    if ((own->gpu < 0) != (seats->gpu < 0) || own->precision != seats->precision)
        return refuse(
            "it would train on %s in %s, and rank 0 on %s in %s; set device and precision to what all have",
            own->name, precision_names[own->precision], seats->name, precision_names[seats->precision]);
    for (int rank = 0; own->gpu >= 0 && rank < ranks->rank; rank++)
        if (strcmp(seats[rank].identity, own->identity) == 0 &&
            strcmp(ranks->places[rank].host, ranks->places[ranks->rank].host) == 0)
            return refuse("it has the same GPU as rank %d; start one rank for each GPU, or set device=cpu",
                          rank);
    return true;
}

static void note_idle_cores(const Ranks *ranks, const Seat *seats) {
    long threads = 0, cores = sysconf(_SC_NPROCESSORS_ONLN);
    for (int rank = 0; rank < ranks->count; rank++)
        threads += strcmp(ranks->places[rank].host, ranks->places->host) == 0 ? seats[rank].threads : 0;
    if (seats->gpu < 0 && ranks->core_sharers < ranks->local_count && 2 * threads < cores)
        note("the launcher has bound the ranks here to %ld of %ld CPUs; mpirun --bind-to none, or srun "
             "--cpus-per-task, gives them more",
             threads, cores);
}

// A rank that fails while the others wait for it inside their backends cannot confer, and fails alone.
bool team_join_devices(Ranks *ranks, Backend *backend, double timeout) {
    if (ranks->count == 1)
        return true;
    Pool pool = {0};
    Seat own = {.gpu = backend->gpu, backend->precision, backend->threads},
         *seats = POOL_NEW(&pool, Seat, ranks->count);
    memcpy(own.name, backend->name, sizeof own.name);
    memcpy(own.identity, backend->identity, sizeof own.identity);
    bool ok = seats && ranks_gather(ranks, &own, sizeof own, seats) &&
              ranks_agree(ranks, check_seats(ranks, seats));
    if (ok)
        note_idle_cores(ranks, seats);
    pool_free(&pool);
    ranks_watch(ranks, timeout, true);
    ok = ok && backend->join(backend, ranks);
    ranks_watch(ranks, timeout, false);
    return ok;
}

static void say_nothing(void) {
}

void team_abort_if_alone(Invocation *invocation, bool ok) {
    Ranks *ranks = &invocation->ranks;
    if (!ok && ranks->transport && !ranks->failed_together)
        ranks_abort(ranks, invocation->hides_errors ? say_nothing : messages_print_error);
}

int team_finish(Invocation *invocation, bool ok) {
    Ranks *ranks = &invocation->ranks;
    int status = ok ? invocation->exit_status : (int)error_last()->kind;
    team_abort_if_alone(invocation, ok);
    if (!ok && ranks_leads(ranks) && !invocation->hides_errors)
        messages_print_error();
    // A launcher kills the rest once one has failed, so none may end before rank 0 has spoken.
    ranks_minimum(ranks, &(int64_t){0});
    ranks_close(ranks);
    return status;
}
