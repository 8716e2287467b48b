// Linked into a host program. Device memory lives in simtjit's process, which `device.py` serves over a socket.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "simtjit/acl.h"

enum { ALLOCATE, RELEASE, COPY, FILL, LAUNCH, CORES };  // as `Request` in device.py
enum { FROM_HOST = 1, TO_HOST = 2, FAILED = 4 };  // what a copy still needs

static pthread_mutex_t busy = PTHREAD_MUTEX_INITIALIZER;
static aclError fault;  // it stays, as on a card
static char message[4096];
static __thread uint64_t configuration[9];

#ifdef __linux__
#include <sys/prctl.h>
// If simtjit is killed, host code that never calls it would run on.
__attribute__((constructor(101))) static void end_with_simtjit(void) { prctl(PR_SET_PDEATHSIG, SIGKILL); }
#endif

static void transfer(void* data, size_t bytes, int sends) {
    static int channel = -1;
    if (channel < 0) {
        if (!getenv("SIMTJIT_CHANNEL")) _exit(1);
        fcntl(channel = atoi(getenv("SIMTJIT_CHANNEL")), F_SETFD, FD_CLOEXEC);
    }
    while (bytes) {
        ssize_t done = sends ? write(channel, data, bytes) : read(channel, data, bytes);
        if (done < 0 && errno == EINTR) continue;
        if (done < 0 && errno == EFAULT) {
            fputs("simtjit: a copy's host side is not the program's own memory\n", stderr);
            signal(SIGSEGV, SIG_DFL), raise(SIGSEGV);
        }
        if (done <= 0) _exit(1);  // simtjit has gone
        data = (char*)data + done, bytes -= done;
    }
}

static void ask(uint64_t request, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    uint64_t words[] = {request, a, b, c, d};
    pthread_mutex_lock(&busy);
    transfer(words, sizeof words, 1);
}

static uint64_t word(void) {
    uint64_t answer;
    transfer(&answer, sizeof answer, 0);
    return answer;
}

// Every exchange ends with a status and, if that is an error, its text.
static aclError finish(void) {
    aclError status = (aclError)word();
    if (status) transfer(message, sizeof message, 0);
    pthread_mutex_unlock(&busy);
    return status;
}

static aclError refuse(aclError status, const char* why) {
    snprintf(message, sizeof message, "%s", why);
    return status;
}

#define NEEDS(pointer) \
    if (!(pointer)) return refuse(ACL_ERROR_INVALID_PARAM, "`" #pointer "` is null")

// Launches.

typedef struct Kernel {
    const void* stub;
    const char* name;
    int unit;
    struct Kernel* next;
} Kernel;
static Kernel* kernels;

void** __cudaRegisterFatBinary(void** wrapper) { return (void**)wrapper[1]; }  // the binary is its unit's number
void __cudaRegisterFatBinaryEnd(void** binary) {}
void __cudaUnregisterFatBinary(void** binary) {}
void __cudaRegisterVar(void** binary, ...) {}

int __cudaRegisterFunction(void** binary, const void* stub, const char* name, ...) {
    Kernel* kernel = malloc(sizeof *kernel);
    *kernel = (Kernel){stub, name, atoi((const char*)binary), kernels};
    kernels = kernel;
    return 0;
}

void __simtjit_configure(const void* slots) { memcpy(configuration, slots, sizeof configuration); }
int __cudaPopCallConfiguration(void* grid, void* block, void* bytes, void* stream) { return 0; }

typedef struct {
    unsigned x, y, z;
} Sizes;
int cudaLaunchKernel(const void* stub, Sizes grid, Sizes block, void** arguments, size_t bytes, void* stream) {
    Kernel* kernel = kernels;
    while (kernel && kernel->stub != stub) kernel = kernel->next;
    if (!kernel) {
        fputs("simtjit: a kernel was launched before the program had registered it\n", stderr);
        abort();
    }
    fflush(NULL);
    ask(LAUNCH, kernel->unit, strlen(kernel->name), 0, 0);
    transfer((void*)kernel->name, strlen(kernel->name), 1);
    transfer(configuration, sizeof configuration, 1);
    for (uint64_t place = 0, count = word(); place < count; ++place) transfer(arguments[place], word(), 1);
    aclError status = finish();
    if (status) fault = status;
    return status;
}

void __simtjit_host_assertion(const char* text, const char* file, int line) {
    fflush(NULL);
    fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, text);
    abort();
}

// Memory.

typedef struct Pinned {
    char* start;
    size_t bytes;
    struct Pinned* next;
} Pinned;
static Pinned* pinned;

aclError aclrtMalloc(void** address, size_t bytes, aclrtMemMallocPolicy policy) {
    NEEDS(address);
    ask(ALLOCATE, bytes, 0, 0, 0);
    *address = (void*)word();
    return finish();
}

aclError aclrtFree(void* address) { return ask(RELEASE, (uint64_t)address, 0, 0, 0), finish(); }

aclError aclrtMallocHost(void** address, size_t bytes) {
    NEEDS(address);
    if (!bytes) return refuse(ACL_ERROR_INVALID_PARAM, "aclrtMallocHost cannot allocate 0 bytes");
    if (posix_memalign(address, 64, bytes)) return refuse(ACL_ERROR_BAD_ALLOC, "aclrtMallocHost has not enough memory");
    Pinned* made = malloc(sizeof *made);
    pthread_mutex_lock(&busy);
    *made = (Pinned){*address, bytes, pinned}, pinned = made;
    pthread_mutex_unlock(&busy);
    return ACL_SUCCESS;
}

// Return the bytes from an address to the end of its host allocation, or 0 if it is in none.
static size_t pinned_room(const char* address, int releases) {
    size_t room = 0;
    pthread_mutex_lock(&busy);
    for (Pinned** link = &pinned; *link && !room; link = room ? link : &(*link)->next) {
        Pinned* each = *link;
        if (releases ? address == each->start : (size_t)(address - each->start) < each->bytes) {
            room = each->start + each->bytes - address;
            if (releases) *link = each->next, free(each->start), free(each);
        }
    }
    pthread_mutex_unlock(&busy);
    return room;
}

aclError aclrtFreeHost(void* address) {
    return pinned_room(address, 1) ? ACL_SUCCESS
                                   : refuse(ACL_ERROR_INVALID_PARAM, "aclrtMallocHost did not give this address");
}

aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, aclrtMemcpyKind kind) {
    if (bytes > room)
        return refuse(ACL_ERROR_INVALID_PARAM, "aclrtMemcpy is asked for more bytes than it has room for");
    if (!bytes) return ACL_SUCCESS;
    NEEDS(to);
    NEEDS(from);
    ask(COPY, (uint64_t)to, (uint64_t)from, bytes, kind);
    uint64_t needs = word();
    if (needs == (FROM_HOST | TO_HOST)) memmove(to, from, bytes);
    if (needs == FROM_HOST) transfer((void*)from, bytes, 1);
    if (needs == TO_HOST) transfer(to, bytes, 0);
    return finish();
}

aclError aclrtMemset(void* to, size_t room, int32_t byte, size_t bytes) {
    if (bytes > room)
        return refuse(ACL_ERROR_INVALID_PARAM, "aclrtMemset is asked for more bytes than it has room for");
    if (pinned_room(to, 0) >= bytes) return memset(to, byte, bytes), ACL_SUCCESS;
    return ask(FILL, (uint64_t)to, (uint8_t)byte, bytes, 0), finish();
}

aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes, aclrtMemcpyKind kind,
                          aclrtStream stream) {
    return aclrtMemcpy(to, room, from, bytes, kind);
}

aclError aclrtMemsetAsync(void* to, size_t room, int32_t byte, size_t bytes, aclrtStream stream) {
    return aclrtMemset(to, room, byte, bytes);
}

// The one device, its streams and its events.

static aclError the_device(int32_t device) {
    return device ? refuse(ACL_ERROR_INVALID_PARAM, "there is only device 0") : ACL_SUCCESS;
}

static aclError create(void** handle) {
    NEEDS(handle);
    *handle = calloc(1, sizeof(double));
    return ACL_SUCCESS;
}

aclError aclInit(const char* configuration) { return ACL_SUCCESS; }
aclError aclFinalize(void) { return ACL_SUCCESS; }
aclError aclrtSetDevice(int32_t device) { return the_device(device); }
aclError aclrtResetDevice(int32_t device) { return fault = ACL_SUCCESS, the_device(device); }
aclError aclrtGetDevice(int32_t* device) {
    NEEDS(device);
    return *device = 0, ACL_SUCCESS;
}
aclError aclrtGetDeviceCount(uint32_t* count) {
    NEEDS(count);
    return *count = 1, ACL_SUCCESS;
}
const char* aclrtGetSocName(void) { return "Ascend950"; }

aclError aclrtGetDeviceInfo(uint32_t device, aclrtDevAttr attribute, int64_t* value) {
    NEEDS(value);
    ask(CORES, 0, 0, 0, 0);
    int64_t cores = word();
    *value = attribute == ACL_DEV_ATTR_AICORE_CORE_NUM ? (cores + 1) / 2 : cores;  // an AI core has two vector cores
    return finish();
}

aclError aclrtCreateContext(aclrtContext* context, int32_t device) { return create(context); }
aclError aclrtSetCurrentContext(aclrtContext context) { return ACL_SUCCESS; }
aclError aclrtDestroyContext(aclrtContext context) { return ACL_SUCCESS; }
aclError aclrtCreateStream(aclrtStream* stream) { return create(stream); }
aclError aclrtDestroyStream(aclrtStream stream) { return ACL_SUCCESS; }
aclError aclrtSynchronizeStream(aclrtStream stream) { return fault; }
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t milliseconds) { return fault; }
aclError aclrtSynchronizeDevice(void) { return fault; }
aclError aclrtGetLastError(aclrtLastErrLevel level) { return fault; }
aclError aclrtPeekAtLastError(aclrtLastErrLevel level) { return fault; }
const char* aclGetRecentErrMsg(void) { return *message ? message : NULL; }

aclError aclrtCreateEvent(aclrtEvent* event) { return create(event); }
aclError aclrtDestroyEvent(aclrtEvent event) { return ACL_SUCCESS; }
aclError aclrtSynchronizeEvent(aclrtEvent event) { return fault; }
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) { return ACL_SUCCESS; }

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
    NEEDS(event);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *(double*)event = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    return ACL_SUCCESS;
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
    NEEDS(milliseconds && start && end);
    *milliseconds = *(double*)end - *(double*)start;
    return ACL_SUCCESS;
}

// 16-bit floats on the host. GCC's library lacks the bfloat16 conversions before version 13.

float aclFloat16ToFloat(aclFloat16 value) {
    return (union {
               aclFloat16 bits;
               _Float16 number;
           }){value}
        .number;
}
aclFloat16 aclFloatToFloat16(float value) {
    return (union {
               _Float16 number;
               aclFloat16 bits;
           }){value}
        .bits;
}

static __bf16 to_bfloat16(float value, int is_inexact) {
    uint32_t bits = (union {
                        float number;
                        uint32_t bits;
                    }){value}
                        .bits |
                    is_inexact;
    uint16_t high = value != value ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    return (union {
               uint16_t bits;
               __bf16 number;
           }){high}
        .number;
}

__attribute__((weak)) __bf16 __truncsfbf2(float value) { return to_bfloat16(value, 0); }

__attribute__((weak)) __bf16 __truncdfbf2(double value) {
    float near = value, inner = __builtin_fabs(near) > __builtin_fabs(value) ? __builtin_nextafterf(near, 0) : near;
    return to_bfloat16(inner, inner != value);  // rounding to odd first makes the second rounding the only one
}
