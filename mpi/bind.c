/* Finds the host's MPI among the loaded objects, and tells which ABI it has. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

struct host_mpi host;

static void *global_scope; /* NULL if it holds another MPI, or none */
static void *library;

struct object {
    int skip;
    char *name;
};

static int copy_name(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    struct object *object = data;
    if (object->skip-- > 0) {
        return 0;
    }
    object->name = strdup(info->dlpi_name);
    return 1;
}

/* The caller frees the name. Opening the object inside the walk could deadlock the loader. */
static char *object_name(int index) {
    struct object object = {index, NULL};
    dl_iterate_phdr(copy_name, &object);
    return object.name;
}

static void *open_loaded(const char *name) {
    return dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD);
}

/* mpi4py keeps MPI out of the global scope, and a process may hold a second, idle MPI. */
static enum host_search find_library(void) {
    enum host_search search = HOST_ABSENT;
    char *name;
    for (int index = 0; search != HOST_FOUND && (name = object_name(index)); index++) {
        void *object = open_loaded(name);
        free(name);
        if (!object) {
            continue;
        }
        int (*is_initialised)(int *) = dlsym(object, "PMPI_Initialized");
        int initialised = 0;
        if (is_initialised) {
            is_initialised(&initialised);
            search = initialised ? HOST_FOUND : HOST_UNINITIALISED;
        }
        Dl_info owner;
        if (initialised && dladdr(is_initialised, &owner)) {
            void *program = dlopen(NULL, RTLD_LAZY);
            global_scope = dlsym(program, "PMPI_Initialized") == is_initialised ? program : NULL;
            library = open_loaded(owner.dli_fname);
        }
        dlclose(object);
    }
    return search;
}

/* The global scope comes first: it holds profilers' wrappers, and the program's own copies of
 * Open MPI's predefined objects, which are the ones in use. */
static void *find(const char *name) {
    void *symbol = global_scope ? dlsym(global_scope, name) : NULL;
    return symbol || !library ? symbol : dlsym(library, name);
}

static void *require(const char *name) {
    void *symbol = find(name);
    if (!symbol && !host.missing) {
        host.missing = name;
    }
    return symbol;
}

static enum host_abi identify(void) {
    /* MPICH's ordinary library has this function too, and answers -1. */
    int (*abi_version)(int *, int *) = find("MPI_Abi_get_version");
    int major = 0, minor = 0;
    if (abi_version && abi_version(&major, &minor) == 0 && major >= 1) {
        return HOST_STANDARD;
    }
    if (find("ompi_mpi_comm_world")) {
        return HOST_OPEN_MPI;
    }
    static const char *const family[] = {"MPICH", "Intel(R) MPI", "MVAPICH", "HPE HMPT"};
    for (size_t i = 0; i < sizeof family / sizeof *family; i++) {
        if (strstr(host.version, family[i])) {
            return HOST_MPICH;
        }
    }
    return HOST_UNKNOWN;
}

static void take_constants(void) {
    switch (host.abi) {
        case HOST_STANDARD:
            host.comm_from_integer = require("MPI_Comm_fromint");
            host.null = 0x100;
            host.world = 0x101;
            host.self = 0x102;
            host.byte = 0x247;
            host.errors_return = 0x143;
            host.request_null = 0x180;
            host.request_bytes = sizeof(void *);
            host.truncation_class = 15;
            break;
        case HOST_OPEN_MPI:
            host.comm_from_integer = require("MPI_Comm_f2c");
            host.null = (host_handle)require("ompi_mpi_comm_null");
            host.world = (host_handle)require("ompi_mpi_comm_world");
            host.self = (host_handle)require("ompi_mpi_comm_self");
            host.byte = (host_handle)require("ompi_mpi_byte");
            host.errors_return = (host_handle)require("ompi_mpi_errors_return");
            host.request_null = (host_handle)require("ompi_request_null");
            host.request_bytes = sizeof(void *);
            host.truncation_class = 15;
            break;
        case HOST_MPICH:
            host.null = 0x04000000;
            host.world = 0x44000000;
            host.self = 0x44000001;
            host.byte = 0x4c00010d;
            host.errors_return = 0x54000001;
            host.request_null = 0x2c000000;
            host.request_bytes = sizeof(int);
            host.truncation_class = 14;
            break;
        case HOST_UNKNOWN:
            break;
    }
}

enum host_search host_bind(void) {
    memset(&host, 0, sizeof host);
    enum host_search search = find_library();
    if (search == HOST_FOUND) {
#define X(name, parameters) host.name = require("MPI_" #name);
        HOST_FUNCTIONS(X)
#undef X
    }
    if (search == HOST_FOUND && !host.missing) {
        int length;
        host.Get_library_version(host.version, &length);
        host.abi = identify();
        take_constants();
    }
    dlerror(); /* failed look-ups must not show in the host's next dlerror() */
    return search;
}
