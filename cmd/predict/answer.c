#include "cmd/predict/answer.h"

#include "core/base/text_buffer.h"

Answer answer_describe(const Predictor *predictor, int output) {
    const Network *network = &predictor->engine->network;
    const Head *head = &network->heads.items[output];
    return (Answer){.name = network->heads.count > 1 ? head->name : NULL,
                    .head = predictor->decodes ? head : NULL,
                    .shape = predictor_answer_shape(predictor, network->model.graph.outputs[output])};
}

Answer answer_of(const Predictor *predictor, int output, int sample) {
    const Answers *answers = &predictor->answers[output];
    const int length = predictor_length(predictor, sample);
    Answer answer = answer_describe(predictor, output);
    answer.values = answers->values + sample * shape_count(answers->shape);
    if (length && answer.shape.rank == 3) // what follows is padding
        answer.shape.dims[1] = length;
    return answer;
}

float answer_value(const Answer *answer, int64_t index) {
    if (answer->shape.rank < 4)
        return answer->values[index];
    const int64_t pixels = (int64_t)answer->shape.dims[1] * answer->shape.dims[2];
    return answer->values[index % pixels * answer->shape.dims[3] + index / pixels];
}

int answer_likeliest(const Answer *answer) {
    return index_of_largest(answer->values, answer->shape.dims[answer->shape.rank - 1]);
}

bool answer_has_label(const Answer *answer, int label) {
    return head_predicts_label(answer->head, answer->values[label]);
}

const char *answer_join_labels(Pool *pool, const Answer *answer, const char *separator) {
    const Names *names = &answer->head->field->codec.names;
    TextBuffer buffer;
    if (!text_buffer_open(&buffer, pool))
        return NULL;
    for (int i = 0, found = 0; i < names->count; i++)
        if (answer_has_label(answer, i))
            fprintf(buffer.stream, "%s%s", found++ ? separator : "", names->names[i]);
    return text_buffer_close(&buffer);
}

int answer_detections(const Answer *answer) {
    int count = 0;
    while (count < answer->shape.dims[1] && answer->values[count * BOX_VALUES + BOX_CLASS] >= 0)
        count++;
    return count;
}

Detection answer_detection(const Answer *answer, const Query *query, int index) {
    const float *row = answer->values + (int64_t)index * BOX_VALUES, width = (float)query->photo.width,
                height = (float)query->photo.height;
    const int label = (int)row[BOX_CLASS];
    return (Detection){.label = label,
                       .name = answer->head->field->codec.names.names[label],
                       .score = row[BOX_SCORE],
                       .sides = {row[BOX_LEFT] * width, row[BOX_TOP] * height, row[BOX_RIGHT] * width,
                                 row[BOX_BOTTOM] * height}};
}
