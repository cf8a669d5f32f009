/* An imitation of CANN that computes in host memory, for tests. Everything runs as soon as it is launched. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* aclDataType */
enum {
    FLOAT = 0, FLOAT16 = 1, INT8 = 2, INT32 = 3, UINT8 = 4, INT16 = 6, INT64 = 9, DOUBLE = 11, BOOL = 12,
    COMPLEX64 = 16, COMPLEX128 = 17, BF16 = 27, DTYPES
};

enum {
    INVALID_DEVICE = 107001, NO_CONTEXT = 107002, INVALID_ARGUMENT = 161002, OUT_OF_MEMORY = 207001,
    NOT_COMPILED = 500002, AI_CORE_EXCEPTION = 507015, ECC_ERROR = 507054
};

#define MAX_RANK 8
#define DEVICE_MEMORY (4ULL << 30)

/* It holds every int64 exactly. */
typedef long double Number;

/* A private format is only a label here: the elements stay in their plain order, ahead of the padding. */
typedef struct {
    int dtype, rank;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    char *data;
    /* A scalar is a tensor that holds its own value. */
    bool is_scalar;
    _Alignas(16) char value[16];
} Tensor;

typedef Number (*Formula)(Number x, Number y);

typedef struct Job {
    /* The name that faults are planted under: Add also serves aclnnAdds and aclnnInplaceAdd. */
    const char *kernel;
    void (*run)(struct Job *);
    Formula formula;
    Tensor x, y, out, second_out;
    Number alpha;
    /* A bit for each dimension that a reduction removes. */
    unsigned reduced;
    bool is_wrong;
} Job;

/* tensors.c */
const char *dtype_name(int dtype);
size_t dtype_size(int dtype);
int64_t count_of(const Tensor *tensor);
/* Element `index` of `tensor`, once it is broadcast to the shape of `like`. */
char *element(Tensor *tensor, const Tensor *like, int64_t index);
Number load(int dtype, const char *from);
void store(int dtype, char *to, Number value);
void make_dense(Tensor *tensor);

/* compute.c */
Formula formula_of(const char *kernel);
void run_copy(Job *job), run_elementwise(Job *job), run_matmul(Job *job), run_aminmax(Job *job);

/* faults.c */
const char *setting(const char *key, const char *kernel);
int fail(int code, const char *format, ...);
int check_dtypes(const Job *job);
uint64_t workspace_of(const Job *job);
int launch(Job *job);

/* runtime.c */
int physical_device(void);
