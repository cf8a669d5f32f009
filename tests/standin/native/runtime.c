/* Devices, streams and memory. The signatures are in the torch_npu wheel, under include/third_party/acl. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

#define SUCCEEDS(name) int name() { return 0; }
#define MAKES_HANDLE(name) int name(void **handle) { return *handle = malloc(1), 0; }

SUCCEEDS(aclInit) SUCCEEDS(aclFinalize) SUCCEEDS(aclSetCompileopt) SUCCEEDS(aclrtResetDevice)
SUCCEEDS(aclrtSetDeviceSatMode) SUCCEEDS(aclrtSetOpExecuteTimeOut) SUCCEEDS(aclrtSetOpExecuteTimeOutV2)
SUCCEEDS(aclrtCtxSetSysParamOpt) SUCCEEDS(aclrtSetSysParamOpt) SUCCEEDS(aclrtSetStreamFailureMode)
SUCCEEDS(aclrtSetStreamOverflowSwitch) SUCCEEDS(aclrtSynchronizeStream) SUCCEEDS(aclrtSynchronizeStreamWithTimeout)
SUCCEEDS(aclrtSynchronizeDevice) SUCCEEDS(aclrtSynchronizeDeviceWithTimeout) SUCCEEDS(aclrtDestroyStreamForce)
MAKES_HANDLE(aclrtCreateStream) MAKES_HANDLE(aclrtCreateStreamWithConfig)
MAKES_HANDLE(aclrtCreateEventWithFlag) MAKES_HANDLE(aclrtCreateEventExWithFlag)

static int current = -1;

/* The id behind a process's device number, or -1. Like CANN, it stops reading at the first id that is invalid. */
static int device_at(int index) {
    int installed = atoi(setting("devices", NULL)), id = -1, length;
    const char *listed = getenv("ASCEND_RT_VISIBLE_DEVICES");
    if (!listed) return index < installed ? index : -1;
    for (; index >= 0; index--, listed += length + (listed[length] == ','))
        if (sscanf(listed, "%d%n", &id, &length) != 1 || id >= installed) return -1;
    return id;
}

int physical_device(void) { return device_at(current); }

int aclrtGetDeviceCount(uint32_t *count) {
    for (*count = 0; device_at(*count) >= 0;) ++*count;
    return 0;
}

int aclrtSetDevice(int device) {
    if (device_at(device) < 0) return fail(INVALID_DEVICE, "EE1001: there is no device %d", device);
    return current = device, 0;
}

int aclrtGetDevice(int *device) { return current < 0 ? NO_CONTEXT : (*device = current, 0); }
int aclrtGetCurrentContext(void **context) { return current < 0 ? NO_CONTEXT : (*context = &current, 0); }
/* The variable lets the children of one import of torch_npu each be another chip. */
const char *aclrtGetSocName(void) { return getenv("STAND_IN_SOC") ?: setting("soc", NULL); }
int aclrtQueryEventStatus(void *event, int *status) { return *status = 1, 0; }
int aclrtGetSysParamOpt(int option, int64_t *value) { return *value = 0, 0; }
int aclrtGetResInCurrentThread(int kind, uint32_t *value) { return *value = 1, 0; }
int aclrtGetMemInfo(int kind, size_t *unused, size_t *total) { return *unused = *total = DEVICE_MEMORY, 0; }

int aclrtMalloc(void **memory, size_t size) {
    return size > DEVICE_MEMORY || posix_memalign(memory, 512, size) ? OUT_OF_MEMORY : 0;
}

int aclrtMallocAlign32(void **memory, size_t size) { return aclrtMalloc(memory, size); }
int aclrtMallocHost(void **memory, size_t size) { return aclrtMalloc(memory, size); }
int aclrtFree(void *memory) { return free(memory), 0; }
int aclrtFreeHost(void *memory) { return free(memory), 0; }
int aclrtMemcpy(void *to, size_t room, const void *from, size_t size) { return memmove(to, from, size), 0; }
int aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size) { return memmove(to, from, size), 0; }
int aclrtMemset(void *to, size_t room, int value, size_t size) { return memset(to, value, size), 0; }

/* The one option that torch_npu reads is jit_compile. */
size_t aclGetCompileoptSize(int option) { return sizeof "disable"; }
int aclGetCompileopt(int option, char *value, size_t room) { return strcpy(value, "disable"), 0; }

/* aclCANNPackageVersion opens with the whole version. Package 7 is the driver. */
int aclsysGetCANNVersion(int package, char *version) {
    return strcpy(version, setting(package == 7 ? "driver" : "version", NULL)), 0;
}

int aclsysGetVersionStr(const char *package, char *version) {
    return aclsysGetCANNVersion(strcasecmp(package, "driver") ? 0 : 7, version);
}
