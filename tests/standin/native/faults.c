/* The settings of an install, and the faults that they plant. Each is a file in lib64/standin. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "standin.h"

/* opmatrix looks for this, so that a run on the stand-in never qualifies a release. */
const int opmatrix_stand_in = 1;

static char folder[PATH_MAX];
static struct { char *name, value[64]; } settings[64];
static __thread char recent_error[1024];

__attribute__((constructor)) static void read_settings(void) {
    Dl_info library;
    dladdr(&opmatrix_stand_in, &library);
    realpath(library.dli_fname, folder);
    strcpy(strrchr(folder, '/'), "/standin");
    char pattern[PATH_MAX + 2];
    glob_t files;
    sprintf(pattern, "%s/*", folder);
    glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc && i < 63; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r");
        settings[i].name = strrchr(files.gl_pathv[i], '/') + 1;
        fgets(settings[i].value, sizeof settings[i].value, file);
        fclose(file);
    }
}

/* NULL where it is not set. */
const char *setting(const char *key, const char *kernel) {
    char name[128];
    snprintf(name, sizeof name, kernel ? "%s.%s" : "%s", key, kernel);
    for (int i = 0; settings[i].name; i++)
        if (!strcmp(settings[i].name, name)) return settings[i].value;
    return NULL;
}

/* Counts across processes, by the length of a file. */
static long count(const char *key, const char *kernel) {
    char path[PATH_MAX + 128];
    snprintf(path, sizeof path, "%s/.%s.%s", folder, key, kernel);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    write(file, ".", 1);
    long length = lseek(file, 0, SEEK_CUR);
    close(file);
    return length;
}

static bool strikes(const char *fault, const char *kernel) {
    const char *when = setting(fault, kernel);
    return when && (!strcmp(when, "always") || count(fault, kernel) == 1);
}

static void write_plog(const char *message) {
    const char *root = getenv("ASCEND_PROCESS_LOG_PATH");
    if (!root) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/debug/plog/plog-%d_20260101000000000.log", root, getpid());
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') *slash = 0, mkdir(path, 0755);
    FILE *log = fopen(path, "a");
    if (!log) return;
    fprintf(log, "[INFO] RUNTIME(%d,python):2026-01-01-00:00:00.000.000 stand-in chatter\n", getpid());
    fprintf(log, "[ERROR] RUNTIME(%d,python):2026-01-01-00:00:00.000.000 stand-in: %s\n", getpid(), message);
    fclose(log);
}

int fail(int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(recent_error, sizeof recent_error, format, arguments);
    va_end(arguments);
    write_plog(recent_error);
    return code;
}

/* As in CANN, reading the message clears it. */
const char *aclGetRecentErrMsg(void) {
    static __thread char read[sizeof recent_error];
    strcpy(read, recent_error);
    recent_error[0] = 0;
    return read;
}

int check_dtypes(const Job *job) {
    const char *refused = setting("refused", job->kernel);
    bool moves_bytes = job->run == run_copy && job->x.dtype == job->out.dtype;
    const Tensor *tensors[] = {&job->x, &job->y, &job->out};
    for (int i = 0; i < 3; i++) {
        int dtype = tensors[i]->dtype;
        bool is_complex = dtype == COMPLEX64 || dtype == COMPLEX128;
        bool is_refused = refused && !tensors[i]->is_scalar && !strcmp(refused, dtype_name(dtype));
        if (!dtype_size(dtype) || (is_complex && !moves_bytes) || is_refused)
            return fail(INVALID_ARGUMENT, "EZ1001: Tensor self not implemented for DT_%s, should be in dtype "
                        "support list [...].", dtype_name(dtype));
    }
    return 0;
}

/* torch_npu's own allocator then runs out. */
uint64_t workspace_of(const Job *job) { return strikes("out_of_memory", job->kernel) ? 2 * DEVICE_MEMORY : 0; }

int launch(Job *job) {
    const char *bad = setting("bad_device", NULL);
    bool is_bad = bad && atoi(bad) == physical_device() && count("bad_device", "") > atol(setting("good_for", NULL));
    if (is_bad || strikes("hardware_fault", job->kernel))
        return fail(ECC_ERROR, "EE9999: device %d reported a multi-bit ECC error", physical_device());
    if (setting("queued", job->kernel))
        return fail(AI_CORE_EXCEPTION, "EZ9999: the AI core raised an exception in %s", job->kernel);
    int microseconds = atoi(setting("sleep", NULL)) * (setting("slower", job->kernel) ? 2 : 1);
    if (microseconds) usleep(microseconds);
    job->is_wrong = setting("wrong", job->kernel);
    job->run(job);
    return 0;
}
