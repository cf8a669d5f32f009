/* The operators outside aclnn, which torch_npu uses for private formats and where an aclnn symbol is missing. */
#include <stdlib.h>
#include <string.h>

#include "standin.h"

Tensor *aclCreateTensorDesc(int dtype, int rank, const int64_t *sizes, int format) {
    Tensor *tensor = calloc(1, sizeof *tensor);
    *tensor = (Tensor){rank > MAX_RANK ? -1 : dtype, rank > MAX_RANK ? 0 : rank};
    memcpy(tensor->sizes, sizes, tensor->rank * sizeof *sizes);
    make_dense(tensor);
    return tensor;
}

void aclDestroyTensorDesc(Tensor *tensor) { free(tensor); }

char **aclCreateDataBuffer(char *data, size_t size) {
    char **buffer = malloc(sizeof *buffer);
    return *buffer = data, buffer;
}

int aclDestroyDataBuffer(char **buffer) { return free(buffer), 0; }

static const char *kernel_of(const char *type) {
    static const char *renamed[][2] = {{"Mod", "Fmod"}, {"RealDiv", "Div"}, {"Equal", "Eq"}, {"AddV2", "Add"}};
    for (size_t i = 0; i < sizeof renamed / sizeof *renamed; i++)
        if (!strcmp(type, renamed[i][0])) return renamed[i][1];
    return type;
}

static Tensor filled(Tensor *description, char **buffer) {
    Tensor tensor = *description;
    return tensor.data = *buffer, tensor;
}

static int decline(const char *type) {
    return fail(NOT_COMPILED, "EZ3003: No supported Ops kernel and engine are found for [%s], optype [%s].", type, type);
}

/* For operators whose output shape depends on the data. */
int aclopCompileAndExecuteV2(const char *type) { return decline(type); }

int aclopCompileAndExecute(const char *type, int input_count, Tensor **inputs, char ***input_buffers,
                           int output_count, Tensor **outputs, char ***output_buffers) {
    Job job = {kernel_of(type), run_elementwise, formula_of(kernel_of(type)), .alpha = 1};
    if (!strcmp(type, "Identity") || !strcmp(type, "Cast")) job.run = run_copy;
    if (job.run == run_copy || (job.formula && strcmp(type, "Fill"))) {
        job.x = filled(inputs[0], input_buffers[0]);
        job.y = filled(inputs[input_count - 1], input_buffers[input_count - 1]);
        job.out = filled(outputs[0], output_buffers[0]);
        if (!check_dtypes(&job)) return launch(&job);
    }
    return decline(type);
}
