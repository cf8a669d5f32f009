/* Tensors, scalars and their elements. */
#include <stdlib.h>
#include <string.h>

#include "standin.h"

static const struct { const char *name; size_t size; } dtypes[DTYPES] = {
    [FLOAT] = {"FLOAT", 4}, [FLOAT16] = {"FLOAT16", 2}, [BF16] = {"BFLOAT16", 2}, [DOUBLE] = {"DOUBLE", 8},
    [INT8] = {"INT8", 1}, [INT16] = {"INT16", 2}, [INT32] = {"INT32", 4}, [INT64] = {"INT64", 8},
    [UINT8] = {"UINT8", 1}, [BOOL] = {"BOOL", 1},
    [COMPLEX64] = {"COMPLEX64", 8}, [COMPLEX128] = {"COMPLEX128", 16},
};

size_t dtype_size(int dtype) { return dtype >= 0 && dtype < DTYPES ? dtypes[dtype].size : 0; }
const char *dtype_name(int dtype) { return dtype_size(dtype) ? dtypes[dtype].name : "UNDEFINED"; }

int64_t count_of(const Tensor *tensor) {
    int64_t count = 1;
    for (int d = 0; d < tensor->rank; d++) count *= tensor->sizes[d];
    return count;
}

void make_dense(Tensor *tensor) {
    int64_t stride = 1;
    for (int d = tensor->rank - 1; d >= 0; stride *= tensor->sizes[d--]) tensor->strides[d] = stride;
}

char *element(Tensor *tensor, const Tensor *like, int64_t index) {
    if (tensor->is_scalar) return tensor->value;
    int64_t offset = 0;
    for (int d = like->rank - 1, own = tensor->rank - 1; d >= 0 && own >= 0; index /= like->sizes[d--], own--)
        if (tensor->sizes[own] != 1) offset += index % like->sizes[d] * tensor->strides[own];
    return tensor->data + offset * dtype_size(tensor->dtype);
}

typedef union { float number; uint32_t bits; } Single;

Number load(int dtype, const char *from) {
    switch (dtype) {
    case FLOAT: return *(float *)from;
    case FLOAT16: return (volatile float){*(_Float16 *)from};
    case BF16: return (Single){.bits = (uint32_t)*(uint16_t *)from << 16}.number;
    case DOUBLE: return *(double *)from;
    case INT8: return *(int8_t *)from;
    case INT16: return *(int16_t *)from;
    case INT32: return *(int32_t *)from;
    case INT64: return *(int64_t *)from;
    default: return *(uint8_t *)from;
    }
}

void store(int dtype, char *to, Number value) {
    uint32_t bits = (Single){.number = value}.bits;
    switch (dtype) {
    case FLOAT: *(float *)to = value; break;
    case FLOAT16: *(_Float16 *)to = (Single){.bits = bits}.number; break;
    case BF16: *(uint16_t *)to = value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16; break;
    case DOUBLE: *(double *)to = value; break;
    case BOOL: *to = value != 0; break;
    default: memcpy(to, &(__int128){value}, dtype_size(dtype)); /* Little-endian, so this wraps. */
    }
}

Tensor *aclCreateTensor(const int64_t *sizes, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                        int format, const int64_t *storage_sizes, uint64_t storage_rank, char *data) {
    if (rank > MAX_RANK) return NULL;
    Tensor *tensor = calloc(1, sizeof *tensor);
    *tensor = (Tensor){dtype, rank, .data = data + offset * dtype_size(dtype)};
    memcpy(tensor->sizes, sizes, rank * sizeof *sizes);
    memcpy(tensor->strides, strides, rank * sizeof *strides);
    return tensor;
}

Tensor *aclCreateScalar(void *value, int dtype) {
    Tensor *scalar = calloc(1, sizeof *scalar);
    *scalar = (Tensor){dtype, .is_scalar = true};
    memcpy(scalar->value, value, dtype_size(dtype));
    return scalar;
}

/* Its length, then its entries. */
int64_t *aclCreateIntArray(const int64_t *values, uint64_t length) {
    int64_t *array = calloc(length + 1, sizeof *array);
    array[0] = length;
    memcpy(array + 1, values, length * sizeof *values);
    return array;
}

int aclDestroyTensor(Tensor *tensor) { return free(tensor), 0; }
int aclDestroyScalar(Tensor *scalar) { return free(scalar), 0; }
int aclDestroyIntArray(int64_t *array) { return free(array), 0; }
