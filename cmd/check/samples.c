#include "cmd/check/samples.h"

#include <string.h>

#include "core/engine/image_input.h"
#include "core/report/page.h"
#include "core/report/sample_figure.h"

enum { MOST_SHOWN = 32, MOST_OF_A_STEP = 8, MOST_PIXELS = 8 << 20 };

// The first pass of one step. Both memories are the host's.
typedef struct {
    Pool pool;
    LoaderJob job;
    PassLayout layout;
    int samples;
    Graph graph; // its outputs are the images
    Program program;
    Memory memory;
} Preview;

static bool compile(Preview *preview, const Network *network, Backend *cpu) {
    const Schema *schema = preview->job.schema;
    preview->graph.pool = &preview->pool;
    for (int i = 0; i < schema->inputs; i++) {
        if (schema->fields[i].shape.rank != 4)
            continue;
        Tensor *images = add_training_images(
            &preview->graph,
            (TrainingImages){network, &preview->layout, &schema->fields[i], i, preview->samples, DTYPE_F32});
        if (!images || !graph_add_output(&preview->graph, images))
            return false;
    }
    return program_compile(&preview->program, &preview->graph, cpu);
}

static bool run(Preview *preview, const Network *network, Backend *cpu) {
    void **base = preview->memory.base;
    PassReader reader;
    base[STORAGE_CONSTANTS] = network->constants;
    base[STORAGE_BATCH] = cpu->allocate(cpu, preview->layout.bytes);
    base[STORAGE_ARENA] = base[STORAGE_BATCH] ? cpu->allocate(cpu, preview->program.arena_bytes) : NULL;
    return base[STORAGE_ARENA] && pass_reader_open(&preview->pool, &reader, &preview->job) &&
           pass_reader_next(&reader, base[STORAGE_BATCH]) && program_run(&preview->program, &preview->memory);
}

static void close_preview(Preview *preview, Backend *cpu) {
    if (preview->memory.base[STORAGE_BATCH])
        cpu->release(cpu, preview->memory.base[STORAGE_BATCH], preview->layout.bytes);
    if (preview->memory.base[STORAGE_ARENA])
        cpu->release(cpu, preview->memory.base[STORAGE_ARENA], preview->program.arena_bytes);
    program_free(&preview->program);
    pool_free(&preview->pool);
}

static ShownSample shown_sample(const Preview *preview, const Network *network, int64_t index) {
    const Schema *schema = preview->job.schema;
    const char *batch = preview->memory.base[STORAGE_BATCH], *arena = preview->memory.base[STORAGE_ARENA];
    ShownSample sample = {.schema = network->blueprint.schema};
    for (int i = 0, image = 0; i < schema->inputs; i++)
        if (schema->fields[i].shape.rank == 4)
            sample.images[i] =
                (const float *)(const void *)(arena + preview->graph.outputs[image++]->offset) +
                index * shape_count(schema->fields[i].shape);
    for (int i = 0; i < schema->targets; i++) {
        const int64_t fractions = preview->layout.fractions[i];
        sample.targets[i] = (ShownTarget){.field = *schema_target(schema, i)};
        Field *field = &sample.targets[i].field;
        field->codec = schema_target(sample.schema, i)->codec;
        if (fractions) {
            field->shape = (Shape)DIMS(1, heads_target_width(&network->heads, i));
            field->dtype = DTYPE_F32;
        }
        sample.targets[i].values = batch +
                                   (fractions ? fractions : preview->layout.fields[schema->inputs + i]) +
                                   index * field_bytes(field);
    }
    return sample;
}

// Adds to `*shown`.
static bool write_step(FILE *out, const Network *network, LoaderJob job, Backend *cpu, int *shown) {
    const int batch = batching_samples(&job.batching, job.steps.begin);
    Preview preview = {.job = job,
                       .layout = loader_layout(&job),
                       .samples = (int)even_share(batch, batching_passes(&job.batching, batch), 0).end};
    bool ok = compile(&preview, network, cpu) && run(&preview, network, cpu);
    fprintf(out, "<h2>Step %s</h2><div class=\"samples\">\n", format_count(job.steps.begin + 1).text);
    for (int i = 0; ok && i < preview.samples; i++) {
        const ShownSample sample = shown_sample(&preview, network, i);
        ok = write_sample_figure(out, &sample);
    }
    fputs("</div>\n", out);
    *shown += preview.samples;
    close_preview(&preview, cpu);
    return ok;
}

// Mixing changes from batch to batch, so the samples come from several.
bool write_sample_page(const char *path, const char *title, const Network *network, const TrainingPlan *plan,
                       Backend *cpu) {
    const Schema *schema = network->blueprint.schema;
    if (schema_image(schema) < 0)
        return refuse("--page shows images, but the samples are %s",
                      format_sample(schema->fields->shape).text);
    if (plan->dataset->inflow)
        return refuse("--page cannot show data that is followed, whose samples depend on when files arrive");
    const int *dims = schema->fields[schema_image(schema)].shape.dims;
    const int wanted = (int)clamp64(MOST_PIXELS / dims[1] / dims[2], 1, MOST_SHOWN);
    LoaderJob job = plan->train;
    job.batching = (Batching){.samples = job.batching.samples,
                              .batch_size = job.batching.batch_size,
                              .micro_batch = (int)min64(MOST_OF_A_STEP, wanted)};
    Page page;
    if (!page_begin(&page, path,
                    (PageHead){title, "training samples", "", .image_style = sample_figure_style}))
        return false;
    const Field *target = schema_target(plan->train.schema, 0);
    fprintf(page.out, "<p>The first samples of each step, as the model gets them.%s</p>\n",
            field_has_places(target) || field_has_boxes(target) ? " Point at one to see the photo alone."
                                                                : "");
    bool ok = true;
    for (int shown = 0; ok && shown < wanted && job.steps.begin < job.steps.end; job.steps.begin++)
        ok = write_step(page.out, network, job, cpu, &shown);
    return page_finish(&page, ok);
}
