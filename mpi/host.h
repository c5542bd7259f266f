/* The host's MPI, reached through function pointers and without mpi.h. */
#ifndef VQTC_MPI_HOST_H
#define VQTC_MPI_HOST_H

#include <stdint.h>

/* Any MPI handle. MPICH's are 32 bits wide, but on the supported CPUs an argument takes 64 either
 * way. A slot that MPI writes a handle to must be zeroed first. */
typedef uintptr_t host_handle;

typedef int host_delete_fn(host_handle comm, int keyval, void *value, void *state);

#define HOST_POST_PARAMETERS (void *, int, host_handle, int, int, host_handle, void *)
#define HOST_FUNCTIONS(X)                                                                    \
    X(Abort, (host_handle, int))                                                             \
    X(Cancel, (void *))                                                                      \
    X(Comm_create_keyval, (void *, host_delete_fn *, int *, void *))                         \
    X(Comm_free, (host_handle *))                                                            \
    X(Comm_get_errhandler, (host_handle, host_handle *))                                     \
    X(Comm_idup, (host_handle, host_handle *, void *))                                       \
    X(Comm_rank, (host_handle, int *))                                                       \
    X(Comm_set_attr, (host_handle, int, void *))                                             \
    X(Comm_set_errhandler, (host_handle, host_handle))                                       \
    X(Comm_size, (host_handle, int *))                                                       \
    X(Comm_test_inter, (host_handle, int *))                                                 \
    X(Errhandler_free, (host_handle *))                                                      \
    X(Error_class, (int, int *))                                                             \
    X(Error_string, (int, char *, int *))                                                    \
    X(Finalized, (int *))                                                                    \
    X(Get_count, (void *, host_handle, int *))                                               \
    X(Get_library_version, (char *, int *))                                                  \
    X(Iallgather, (void *, int, host_handle, void *, int, host_handle, host_handle, void *)) \
    X(Ibarrier, (host_handle, void *))                                                       \
    X(Irecv, HOST_POST_PARAMETERS)                                                           \
    X(Is_thread_main, (int *))                                                               \
    X(Isend, HOST_POST_PARAMETERS)                                                           \
    X(Issend, HOST_POST_PARAMETERS)                                                          \
    X(Test_cancelled, (void *, int *))                                                       \
    X(Testany, (int, void *, int *, int *, void *))

enum host_abi { HOST_UNKNOWN, HOST_STANDARD, HOST_OPEN_MPI, HOST_MPICH };
enum { HOST_TEXT_BYTES = 8192 };

struct host_mpi {
#define X(name, parameters) int(*name) parameters;
    HOST_FUNCTIONS(X)
#undef X
    host_handle (*comm_from_integer)(int); /* NULL where the integer is the handle */

    enum host_abi abi;
    host_handle null, world, self, byte, errors_return, request_null;
    int request_bytes, truncation_class;
    const char *missing; /* the first symbol that the library lacks */
    char version[HOST_TEXT_BYTES];
};

extern struct host_mpi host;

enum host_search { HOST_ABSENT, HOST_UNINITIALISED, HOST_FOUND };

/* Fills `host` from the MPI that the process has loaded and initialised. */
enum host_search host_bind(void);

/* MPICH reports a bad handle or a failed request to MPI_COMM_WORLD's error handler, whatever the
 * communicator, and the default one aborts. These two bracket such calls. MPI_COMM_SELF is left
 * alone: once it has been given any handler, MPICH prefers that one for good. */
static inline host_handle host_suspend_handler(void) {
    host_handle handler = 0;
    if (host.abi != HOST_OPEN_MPI) {
        host.Comm_get_errhandler(host.world, &handler);
        host.Comm_set_errhandler(host.world, host.errors_return);
    }
    return handler;
}

static inline void host_resume_handler(host_handle handler) {
    if (handler) {
        host.Comm_set_errhandler(host.world, handler);
        host.Errhandler_free(&handler);
    }
}

#endif
