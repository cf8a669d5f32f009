/* The operator package: libopapi.so. Each kernel is one function that takes its arguments and one that runs it. */
#include <stdlib.h>

#include "standin.h"

static int prepare(Job job, uint64_t *workspace, Job **executor) {
    int refused = check_dtypes(&job);
    if (refused) return refused;
    *workspace = workspace_of(&job);
    *(*executor = malloc(sizeof job)) = job;
    return 0;
}

#define UNPACK(...) __VA_ARGS__
#define KERNEL(name, parameters, job) \
    int aclnn##name##GetWorkspaceSize(UNPACK parameters, uint64_t *workspace, Job **executor) { \
        return prepare(job, workspace, executor); \
    } \
    int aclnn##name(void *workspace, uint64_t size, Job *executor, void *stream) { \
        int code = launch(executor); \
        return free(executor), code; \
    }

static Job elementwise(const char *kernel, Tensor *x, Tensor *y, Tensor *alpha, Tensor *out) {
    Number factor = alpha ? load(alpha->dtype, alpha->value) : 1;
    return (Job){kernel, run_elementwise, formula_of(kernel), *x, *y, *out, .alpha = factor};
}

#define UNARY(name) \
    KERNEL(name, (Tensor *x, Tensor *out), elementwise(#name, x, x, NULL, out)) \
    KERNEL(Inplace##name, (Tensor *x), elementwise(#name, x, x, NULL, x))
#define BINARY(name, kernel) \
    KERNEL(name, (Tensor *x, Tensor *y, Tensor *out), elementwise(kernel, x, y, NULL, out)) \
    KERNEL(Inplace##name, (Tensor *x, Tensor *y), elementwise(kernel, x, y, NULL, x))
#define SCALED(name, kernel) \
    KERNEL(name, (Tensor *x, Tensor *y, Tensor *alpha, Tensor *out), elementwise(kernel, x, y, alpha, out)) \
    KERNEL(Inplace##name, (Tensor *x, Tensor *y, Tensor *alpha), elementwise(kernel, x, y, alpha, x))

UNARY(Neg) UNARY(Abs) UNARY(Sqrt) UNARY(Exp) UNARY(Sin) UNARY(Cos) UNARY(Tanh)
BINARY(Mul, "Mul") BINARY(Muls, "Mul") BINARY(Div, "Div") BINARY(Divs, "Div")
BINARY(FmodTensor, "Fmod") BINARY(FmodScalar, "Fmod") BINARY(EqTensor, "Eq") BINARY(EqScalar, "Eq")
SCALED(Add, "Add") SCALED(Adds, "Add") SCALED(Sub, "Sub") SCALED(Subs, "Sub")

static Tensor zero = {UINT8, .is_scalar = true}, one = {UINT8, .is_scalar = true, .value = {1}};

KERNEL(InplaceZero, (Tensor *out), elementwise("Fill", &zero, &zero, NULL, out))
KERNEL(InplaceOne, (Tensor *out), elementwise("Fill", &one, &one, NULL, out))
KERNEL(InplaceFillScalar, (Tensor *out, Tensor *value), elementwise("Fill", value, value, NULL, out))

static Job plain(const char *kernel, void (*run)(Job *), Tensor *x, Tensor *y, Tensor *out) {
    return (Job){kernel, run, NULL, *x, *y, *out};
}

/* A batch of matrices is refused, by way of a dtype that does not exist. */
static Job product(const char *kernel, Tensor *x, Tensor *y, Tensor *out) {
    Job job = plain(kernel, run_matmul, x, y, out);
    if (y->rank > 2) job.y.dtype = -1;
    return job;
}

static Job extremes(Tensor *x, int64_t *dimensions, Tensor *least, Tensor *most) {
    Job job = plain("Aminmax", run_aminmax, x, x, least);
    job.second_out = *most;
    for (int i = 1; i <= dimensions[0]; i++) job.reduced |= 1u << (dimensions[i] + (dimensions[i] < 0 ? x->rank : 0));
    return job;
}

KERNEL(InplaceCopy, (Tensor *out, Tensor *x), plain("Copy", run_copy, x, x, out))
KERNEL(Cast, (Tensor *x, int dtype, Tensor *out), plain("Cast", run_copy, x, x, out))
KERNEL(Dot, (Tensor *x, Tensor *y, Tensor *out), product("Dot", x, y, out))
KERNEL(Mm, (Tensor *x, Tensor *y, Tensor *out, int8_t precision), product("Matmul", x, y, out))
KERNEL(Matmul, (Tensor *x, Tensor *y, Tensor *out, int8_t precision), product("Matmul", x, y, out))
KERNEL(Aminmax, (Tensor *x, int64_t *dimensions, bool keep, Tensor *least, Tensor *most),
       extremes(x, dimensions, least, most))
