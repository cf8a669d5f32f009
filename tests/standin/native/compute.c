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

static void put_at(Job *job, int dtype, char *to, Number value) {
    if (job->is_wrong) value = dtype == BOOL ? !value : value + 1 + fabsl(value) / 8;
    store(dtype, to, value);
}

static void put(Job *job, Tensor *out, int64_t index, Number value) {
    put_at(job, out->dtype, element(out, out, index), value);
}

/* As in torch, an operand takes the result's dtype first, unless the result is a comparison's. */
static Number operand(Job *job, int dtype, const char *from) {
    Number value = load(dtype, from);
    if (job->formula == Eq || dtype == job->out.dtype) return value;
    _Alignas(16) char rounded[16];
    store(job->out.dtype, rounded, value);
    return load(job->out.dtype, rounded);
}

/* The bytes between neighbours in the last dimension. Finding each element anew takes far longer. */
static int64_t step_of(const Tensor *tensor) {
    int last = tensor->rank - 1;
    return last < 0 || tensor->sizes[last] == 1 ? 0 : tensor->strides[last] * dtype_size(tensor->dtype);
}

void run_elementwise(Job *job) {
    Tensor *x = &job->x, *y = &job->y, *out = &job->out;
    int64_t row = out->rank ? out->sizes[out->rank - 1] : 1, dx = step_of(x), dy = step_of(y), dout = step_of(out);
    for (int64_t i = 0, count = count_of(out); i < count; i += row) {
        char *a = element(x, out, i), *b = element(y, out, i), *to = element(out, out, i);
        for (int64_t k = 0; k < row; k++, a += dx, b += dy, to += dout)
            put_at(job, out->dtype, to, job->formula(operand(job, x->dtype, a), job->alpha * operand(job, y->dtype, b)));
    }
}

void run_copy(Job *job) {
    Tensor *x = &job->x, *out = &job->out;
    int64_t row = out->rank ? out->sizes[out->rank - 1] : 1, dx = step_of(x), dout = step_of(out);
    size_t size = dtype_size(out->dtype);
    for (int64_t i = 0, count = count_of(out); i < count; i += row) {
        char *from = element(x, out, i), *to = element(out, out, i);
        for (int64_t k = 0; k < row; k++, from += dx, to += dout)
            if (x->dtype == out->dtype && !job->is_wrong) memmove(to, from, size);
            else put_at(job, out->dtype, to, load(x->dtype, from));
    }
}

/* Vectors and matrices only. */
void run_matmul(Job *job) {
    Tensor *x = &job->x, *y = &job->y;
    int64_t depth = y->sizes[0], columns = y->rank == 2 ? y->sizes[1] : 1;
    int64_t dx = step_of(x), dy = y->strides[0] * dtype_size(y->dtype);
    for (int64_t i = 0, count = count_of(&job->out); i < count; i++) {
        Number sum = 0;
        char *a = depth ? element(x, x, i / columns * depth) : NULL, *b = depth ? element(y, y, i % columns) : NULL;
        for (int64_t k = 0; k < depth; k++, a += dx, b += dy) sum += load(x->dtype, a) * load(y->dtype, b);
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
