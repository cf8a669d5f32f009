/* The arithmetic behind both the aclnn kernels and the legacy operators. */
#include <math.h>
#include <string.h>

#include "standin.h"

#define FORMULAS(each) \
    each(Fill, x) each(Add, x + y) each(Sub, x - y) each(Mul, x * y) each(Div, x / y) each(Fmod, fmodl(x, y)) \
    each(Eq, x == y) each(Neg, -x) each(Abs, fabsl(x)) each(Sqrt, sqrtl(x)) each(Exp, expl(x)) \
    each(Sin, sinl(x)) each(Cos, cosl(x)) each(Tanh, tanhl(x))
#define DEFINE(name, expression) static Number name(Number x, Number y) { return expression; }
#define FIND(name, expression) if (!strcmp(kernel, #name)) return name;

FORMULAS(DEFINE)

Formula formula_of(const char *kernel) {
    FORMULAS(FIND)
    return NULL;
}

static void put(Job *job, Tensor *out, int64_t index, Number value) {
    if (job->is_wrong) value = out->dtype == BOOL ? !value : value + 1 + fabsl(value) / 8;
    store(out->dtype, element(out, out, index), value);
}

/* As in torch, an operand takes the result's dtype first, unless the result is a comparison's. */
static Number operand(Job *job, Tensor *tensor, int64_t index) {
    Number value = load(tensor->dtype, element(tensor, &job->out, index));
    if (job->formula == Eq) return value;
    _Alignas(16) char rounded[16];
    store(job->out.dtype, rounded, value);
    return load(job->out.dtype, rounded);
}

void run_elementwise(Job *job) {
    for (int64_t i = 0, count = count_of(&job->out); i < count; i++)
        put(job, &job->out, i, job->formula(operand(job, &job->x, i), job->alpha * operand(job, &job->y, i)));
}

void run_copy(Job *job) {
    Tensor *x = &job->x, *out = &job->out;
    for (int64_t i = 0, count = count_of(out); i < count; i++)
        if (x->dtype == out->dtype && !job->is_wrong)
            memmove(element(out, out, i), element(x, out, i), dtype_size(out->dtype));
        else
            put(job, out, i, load(x->dtype, element(x, out, i)));
}

/* Vectors and matrices only. */
void run_matmul(Job *job) {
    Tensor *x = &job->x, *y = &job->y;
    int64_t depth = y->sizes[0], columns = y->rank == 2 ? y->sizes[1] : 1;
    for (int64_t i = 0, count = count_of(&job->out); i < count; i++) {
        Number sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += load(x->dtype, element(x, x, i / columns * depth + k)) *
                   load(y->dtype, element(y, y, k * columns + i % columns));
        put(job, &job->out, i, sum);
    }
}

void run_aminmax(Job *job) {
    Tensor kept = job->x, removed = job->x;
    for (int d = 0; d < kept.rank; d++) (job->reduced >> d & 1 ? &kept : &removed)->sizes[d] = 1;
    for (int64_t i = 0; i < count_of(&kept); i++) {
        Number least = INFINITY, most = -INFINITY;
        removed.data = element(&kept, &kept, i);
        for (int64_t k = 0; k < count_of(&removed); k++) {
            Number value = load(removed.dtype, element(&removed, &removed, k));
            if (value < least || isnan(value)) least = value;
            if (value > most || isnan(value)) most = value;
        }
        put(job, &job->out, i, least);
        put(job, &job->second_out, i, most);
    }
}
