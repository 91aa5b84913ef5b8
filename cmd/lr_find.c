#include "cmd/run_setup.h"
#include "cmd/team.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/report/bar.h"
#include "core/report/rate_report.h"
#include "core/train/rate_search.h"

enum { OUT };

static void draw_bar(double share) {
    bar_draw("trying rates", share, "");
}

static Event search_event(const RateSearch *search, const char *page) {
    Event event = event_new("lr_find");
    json_t *rates = json_array(), *losses = json_array();
    for (int i = 0; i < search->steps; i++) {
        event_append(&event, rates, json_real(search->rates[i]));
        event_append(&event, losses, json_real(search->losses[i]));
    }
    event_real(&event, "suggested_lr", search->suggestion);
    event_flag(&event, "diverged", search->diverged);
    event_text(&event, "page", page);
    event_value(&event, "rates", rates);
    event_value(&event, "losses", losses);
    return event;
}

static void show_search(Sink *sink, const json_t *fields) {
    rate_plot_print(sink->stream, fields);
    fprintf(sink->stream, "\ntry optimizer.lr=%.2g; the curve is in ", json_real_at(fields, "suggested_lr"));
    print_plain(sink->stream, json_text_at(fields, "page"));
    fputc('\n', sink->stream);
}

static bool report(const Invocation *invocation, const RateSearch *search, const char *name,
                   const char *folder) {
    const char *page = pool_format(invocation->pool, "%s/lr-find.html", folder);
    if (!page)
        return false;
    bar_clear();
    if (!search->learned)
        note("the loss never fell by more than chance, so this rate is only a safe one; a larger batch_size "
             "gives a clearer curve");
    Event event = search_event(search, page);
    bool written = event.broken || rate_page_write(page, name, event.fields);
    return command_report(invocation, event, show_search) && written;
}

static bool make_folder(const Invocation *invocation, const char *name, const char **folder) {
    *folder = invocation->flags[OUT] ? invocation->flags[OUT]
                                     : pool_format(invocation->pool, "runs/%s-lr-find", name);
    return *folder && folder_create(*folder);
}

static bool find_rate(Invocation *invocation) {
    Ranks *ranks = &invocation->ranks;
    Run run = {.invocation = invocation};
    RateSearch search;
    const char *folder = NULL;
    bool ok =
        team_join(invocation) && run_read(&run) && run_prepare(&run) &&
        ranks_agree(ranks, !ranks_leads(ranks) || make_folder(invocation, run.job.settings.name, &folder));
    ranks_watch(ranks, run.job.settings.rank_timeout.amount, ok);
    ok =
        ok && search_rates(&run.job.engine, &run.plan, ranks_leads(ranks) ? draw_bar : NULL, &search) &&
        ranks_agree(ranks, !ranks_leads(ranks) || report(invocation, &search, run.job.settings.name, folder));
    return run_close(&run, ok);
}

const Command lr_find_command = {
    .name = "lr-find",
    .operands = "CONFIG",
    .summary = "suggest a learning rate",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = {[OUT] = {"--out", "DIR", "where lr-find.html goes; runs/NAME-lr-find by default"}},
    .details =
        "Trains a throwaway model at a rate that grows from 1e-7 to 10, and stops when the loss blows up.\n"
        "It suggests a rate at which the loss was falling, a tenth or less of that at which it rose again.",
    .run = find_rate,
};
