/* vqtc: distributed tensor contraction on the host's MPI communicator.
 *
 * Conventions
 * - A function is local unless it says "Collective". Every rank of a context makes its collective
 *   calls in the same order, from MPI's main thread, and all get the same status and error.
 * - After a status other than VQTC_OK, vqtc_last_error() says what went wrong.
 * - A struct that starts with struct_size can grow. Zero it and set that field, as in
 *   `vqtc_operation op = {sizeof op};`. Zero selects each field's default.
 * - Handles are never reused: a closed or destroyed one gives VQTC_ERROR_STATE. Closing or
 *   destroying NULL does nothing. One thread at a time may use a context or a session.
 * - Extents count elements. Strides count elements and may be zero or negative.
 *   A complex element is two doubles, the real part first.
 */
#ifndef VQTC_H
#define VQTC_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VQTC_VERSION "0.2.0"

/* The version of the loaded library. */
const char *vqtc_version(void);

/* ---- Errors ---- */

typedef int32_t vqtc_status;
enum {
    VQTC_OK = 0,
    VQTC_ERROR_ARGUMENT = 1,     /* a value that makes no sense */
    VQTC_ERROR_STATE = 2,        /* a stale handle, a call out of order, or MPI not running */
    VQTC_ERROR_UNSUPPORTED = 3,  /* a valid request that this executor, MPI or CPU cannot serve */
    VQTC_ERROR_LIMIT = 4,        /* past a stated limit other than memory */
    VQTC_ERROR_ADMISSION = 5,    /* too little memory; see required_bytes and cap */
    VQTC_ERROR_DISAGREEMENT = 6, /* ranks asked for different things */
    VQTC_ERROR_PROVIDER = 7,     /* the host's provider or session factory failed */
    VQTC_ERROR_NONFINITE = 8,    /* a row holds NaN or infinity, or a sum overflowed */
    VQTC_ERROR_CANCELLED = 9,    /* the host asked to stop */
    VQTC_ERROR_MESSAGE = 10,     /* a damaged, duplicate, missing or stale message */
    VQTC_ERROR_CONFLICT = 11,    /* an identity, epoch or lease clashes with the registry */
    VQTC_ERROR_FORKED = 12,      /* called in a child forked after the library was loaded */
    VQTC_ERROR_INTERNAL = 13,    /* a fault in vqtc */
    /* After these three, the context can only be closed. */
    VQTC_ERROR_ABANDONED = 14, /* another rank has left the context */
    VQTC_ERROR_TIMEOUT = 15,
    VQTC_ERROR_TRANSPORT = 16,
    VQTC_ERROR_DEVICE = 17 /* the GPU or its driver failed */
};

#define VQTC_TEXT_BYTES 1024

typedef struct vqtc_error {
    vqtc_status status;
    int32_t rank;           /* where it went wrong, or -1 */
    int64_t row;            /* the row at fault, or -1 */
    int64_t required_bytes; /* VQTC_ERROR_ADMISSION only */
    int64_t cap;            /* VQTC_ERROR_ADMISSION only */
    char message[VQTC_TEXT_BYTES];
} vqtc_error;

/* The calling thread's latest failure. Never NULL; overwritten by the thread's next failure. */
const vqtc_error *vqtc_last_error(void);

/* ---- Contexts ---- */

typedef struct vqtc_context vqtc_context;

typedef struct vqtc_context_options {
    uint64_t struct_size;
    /* Bytes per rank. Default: what the node and its cgroup have available, shared by its ranks. */
    int64_t memory_limit;
    /* Seconds after which a wait for another rank is fatal. Default: none. */
    double timeout;
    /* Default: VQTC_NUM_THREADS, else OMP_NUM_THREADS, else this rank's share of its CPUs. */
    int64_t threads;
    /* "portable", "avx2", "avx512" or "neon". Default: VQTC_KERNEL, else the CPU's fastest. */
    const char *kernel;
    /* On a rank that could not prepare its options: creation fails on every rank with this. */
    const vqtc_error *refusal;
    /* "cpu" (the default), "cuda" to spread a node's ranks over its GPUs, or one as in "cuda:1".
     * The data of a vqtc_array may then be a pointer into that GPU's memory. */
    const char *device;
    /* Bytes of GPU and pinned memory per rank. Default: the rank's share of what is free. */
    int64_t device_memory_limit;
} vqtc_context_options;

/* The device_memory_limit with which any operation runs, beside its new results on the GPU. */
#define VQTC_LEAST_DEVICE_BYTES (2 << 20)

/* Reads a size as people type it: "2GiB", "2 gb", "512M", "4e9". */
vqtc_status vqtc_parse_bytes(const char *text, int64_t *bytes);

/* Collective over comm, which is MPI_Comm_c2f(communicator), or MPI_Comm_toint under the standard
 * ABI. The context works on its own duplicate. options may be NULL and may differ between ranks. */
vqtc_status vqtc_context_create(int32_t comm, const vqtc_context_options *options,
                                vqtc_context **context);

/* Collective on first use. Gives the one default context that is cached on comm; it closes when
 * comm is freed or MPI is finalised. */
vqtc_status vqtc_context_cached(int32_t comm, vqtc_context **context);

/* A context of one rank that touches no MPI. */
vqtc_status vqtc_context_create_serial(const vqtc_context_options *options, vqtc_context **context);

typedef struct vqtc_context_info {
    uint64_t struct_size;
    int64_t rank, ranks, threads;
    int64_t memory_limit; /* 0: the node's available memory */
    int64_t held_bytes;   /* on this context's ledger now: 0 between calls */
    char kernel[16];
    char affinity[256]; /* the CPUs that this rank may use, as in "0-3,8" */
    char mpi[256];      /* the MPI library's version line; empty when serial */
    char device[256];   /* "cpu", or the GPU and its kernels */
    int64_t device_memory_limit;
} vqtc_context_info;

vqtc_status vqtc_context_describe(vqtc_context *context, vqtc_context_info *info);

/* Makes each later call wait for what a CUDA stream has queued by then. NULL, the default, is the
 * legacy default stream, which waits for all blocking ones. A call ends after its GPU work does. */
vqtc_status vqtc_context_follow(vqtc_context *context, void *stream);

/* How a close went. Rank 0 coordinates and sees every rank; the others see their own exchange. */
typedef struct vqtc_shutdown {
    uint64_t struct_size;
    int64_t clean;      /* every rank acknowledged and passed the final barrier */
    int64_t abort_code; /* 0; 70 if a rank did not acknowledge; 71 if the barrier timed out */
    int64_t stops_sent, acknowledged, pending; /* numbers of ranks */
    /* Acknowledgements that were refused, by reason. */
    int64_t malformed_acks, stale_acks, misdirected_acks, unsolicited_acks;
    double elapsed; /* seconds */
    char pending_ranks[VQTC_TEXT_BYTES];   /* as in "2,5-7" */
    char transport_error[VQTC_TEXT_BYTES]; /* empty if there was none */
} vqtc_shutdown;

/* Collective. If a rank does not answer in time, it is named on standard error and the job aborts
 * with 70 or 71. Pass an outcome to get VQTC_ERROR_TIMEOUT or VQTC_ERROR_TRANSPORT instead. */
vqtc_status vqtc_context_close(vqtc_context *context, vqtc_shutdown *outcome);

/* Closes the context on a rank that cannot go on, as while an exception unwinds. The other ranks'
 * current or next collective call fails with VQTC_ERROR_ABANDONED and this reason. */
vqtc_status vqtc_context_abandon(vqtc_context *context, const char *reason, vqtc_shutdown *outcome);

/* ---- Identity (optional: an operation without one gets a default) ---- */

enum { VQTC_COMPLEX128 = 0, VQTC_FLOAT64 = 1 };

/* One revision of a domain, tensor, source, metric, frame or operation; the field that holds it
 * gives its kind. The namespace, the serial and the revision must each be non-zero. */
typedef struct vqtc_token {
    uint64_t namespace_high, namespace_low, serial, revision;
} vqtc_token;

/* The ordered coordinates of one axis. */
typedef struct vqtc_domain {
    vqtc_token token;
    vqtc_token parent; /* all zero unless the extent depends on a coordinate of that domain */
    uint64_t parent_coordinate;
    uint64_t extent;
    uint64_t begin, step;     /* affine: coordinate i is begin + i * step */
    const uint64_t *selected; /* or, if not NULL, a list of at most 16 coordinates */
} vqtc_domain;

typedef struct vqtc_descriptor {
    vqtc_token tensor; /* its revision is the structure revision */
    vqtc_token source, metric, frame;
    int64_t dtype;
    int64_t axes; /* at most 8 */
    const vqtc_domain *domains;
} vqtc_descriptor;

/* What an operation reads and writes, whatever the placement. Epochs start at 1. */
typedef struct vqtc_identity {
    vqtc_token operation;
    uint64_t value_epoch, placement_epoch;
    vqtc_descriptor left, right, output;
} vqtc_identity;

/* A block of a tensor's value: half-open ranges of ordinals, with no rank or address in it. */
typedef struct vqtc_value_ref {
    vqtc_token tensor;
    uint64_t value_epoch, source_revision;
    int64_t axes;
    uint64_t parent_coordinates[8], begin[8], end[8];
} vqtc_value_ref;

/* Checks one range per axis against the descriptor and names that block. */
vqtc_status vqtc_descriptor_block(const vqtc_descriptor *descriptor, const uint64_t *begin,
                                  const uint64_t *end, uint64_t value_epoch, vqtc_value_ref *block);

/* Holds at most 32 tokens and 8 tensors, each tensor with its current epochs and leases. */
typedef struct vqtc_registry vqtc_registry;

vqtc_status vqtc_registry_create(vqtc_registry **registry);

/* Sessions and results that use the registry keep it alive. */
vqtc_status vqtc_registry_destroy(vqtc_registry *registry);

/* Adds a tensor. Adding it again is harmless; a known ID with another meaning is a conflict. */
vqtc_status vqtc_registry_add(vqtc_registry *registry, const vqtc_descriptor *descriptor,
                              uint64_t value_epoch, uint64_t placement_epoch);

vqtc_status vqtc_registry_epochs(vqtc_registry *registry, const vqtc_token *tensor,
                                 uint64_t *value_epoch, uint64_t *placement_epoch);

/* The fence. Takes the tensor's write lease, which is refused while a session reads the tensor.
 * Sessions are refused in turn until vqtc_registry_end_write. */
vqtc_status vqtc_registry_begin_write(vqtc_registry *registry, const vqtc_token *tensor);

/* Returns the write lease and installs epochs, neither of which may go back. */
vqtc_status vqtc_registry_end_write(vqtc_registry *registry, const vqtc_token *tensor,
                                    uint64_t value_epoch, uint64_t placement_epoch);

/* ---- Row contractions: out[a,b] = sum over p of L[p,a] * R[p,b] ---- */

enum { VQTC_COMPENSATED = 0, VQTC_PAIRWISE = 1 };
enum {
    VQTC_OWNERS_CYCLIC = 0, /* row p is on rank p % active */
    VQTC_OWNERS_BLOCK = 1,  /* runs in rank order; the first rows % active ranks have one more */
    VQTC_OWNERS_COUNTS = 2  /* runs in rank order, of row_counts[rank] rows */
};
enum {
    VQTC_EXECUTOR_AUTO = 0,
    VQTC_EXECUTOR_OWNER = 1 /* wire v1: complex, compensated and cyclic only */
};

/* Must be the same on every rank. Functions copy what they need of it. */
typedef struct vqtc_operation {
    uint64_t struct_size;
    int64_t rows, left, right; /* L is rows x left, R is rows x right */
    int64_t ranks;             /* the context's size */
    int64_t adjoint;           /* non-zero: conjugate L */
    int64_t dtype;
    int64_t summation;
    int64_t owners;
    int64_t active;            /* only the first `active` ranks own rows; default all */
    const int64_t *row_counts; /* `ranks` entries, with VQTC_OWNERS_COUNTS */
    int64_t output_owner;
    int64_t executor;
    int64_t executor_shift; /* VQTC_EXECUTOR_OWNER: rank (owner + shift) % ranks multiplies a row */
    uint64_t work_limit;    /* refuse above this many products plus row visits; default none */
    const vqtc_identity *identity;
} vqtc_operation;

/* One rank's part in one run of an operation. */
typedef struct vqtc_session vqtc_session;

/* A published output. It is immutable and outlives its session and its context. */
typedef struct vqtc_result vqtc_result;

/* The smallest cap that runs. provider_bytes is what the caller's provider keeps alive. */
vqtc_status vqtc_session_required_bytes(const vqtc_operation *operation, int64_t rank,
                                        int64_t provider_bytes, int64_t *bytes);

/* The cap for full speed on that many threads (0: as many as a serial context would take). */
vqtc_status vqtc_session_preferred_bytes(const vqtc_operation *operation, int64_t rank,
                                         int64_t provider_bytes, int64_t threads, int64_t *bytes);

#define VQTC_NO_CAP (-1) /* use the context's memory limit */

/* Allocates nothing yet: the cap is checked at admission, so that all ranks are refused together.
 * With a registry (may be NULL), admission checks the operation's identity against it, and the
 * session holds read leases on both inputs until it ends. */
vqtc_status vqtc_session_create(const vqtc_operation *operation, int64_t rank, int64_t cap,
                                int64_t provider_bytes, vqtc_registry *registry,
                                vqtc_session **session);

/* Discards unpublished work. */
vqtc_status vqtc_session_destroy(vqtc_session *session);

/* A request for rows first, first + step, ... (count of them). */
typedef struct vqtc_rows {
    int64_t first, count, step;
    /* On entry these point to row-major buffers of vqtc's with room for the rows. Fill them, or
     * point to your own memory, which must stay unchanged until the next request or until
     * vqtc_contract returns. Element j of the i-th row is at [i * row_stride + j * stride]. */
    void *left, *right;
    int64_t left_row_stride, left_stride, right_row_stride, right_stride;
    /* Set to count on success. Anything less fails the contraction at the first row not given. */
    int64_t provided;
    /* On failure, say why here, in at most VQTC_TEXT_BYTES bytes with the final NUL. */
    char *message;
} vqtc_rows;

/* Callbacks run on the calling thread, under the host's floating-point settings. They must not
 * throw or longjmp. */
typedef struct vqtc_provider {
    uint64_t struct_size;
    /* Is asked for each owned row once, in ascending order. May be NULL on a rank with no rows. */
    void (*provide)(void *user, vqtc_rows *rows);
    void *user;
    int64_t max_rows; /* the most rows in one request; default: the plan's choice */
    /* Optional. Called about every 20 ms; set *cancel to non-zero to stop on all ranks. */
    void (*poll)(void *user, int32_t *cancel);
} vqtc_provider;

/* Collective. Admits, runs and publishes; a session runs once. *result is NULL except on the
 * output owner. A bad session or provider on one rank fails the call on all. */
vqtc_status vqtc_contract(vqtc_context *context, vqtc_session *session,
                          const vqtc_provider *provider, vqtc_result **result);

/* Collective, in place of vqtc_contract, on a rank that could not prepare its session: every rank
 * fails with `why`, which may be vqtc_last_error(). */
vqtc_status vqtc_contract_decline(vqtc_context *context, const vqtc_error *why);

/* What this rank's admitted plan was, and what it did. */
typedef struct vqtc_report {
    uint64_t struct_size;
    int64_t census_bytes; /* predicted at admission, provider_bytes included */
    int64_t peak_bytes;   /* the most that the ledger held for the session */
    int64_t sent_bytes, received_bytes;
    int64_t threads;
    char route[256];
    char census[VQTC_TEXT_BYTES]; /* one "item: bytes" line per buffer */
    int64_t device_bytes;         /* GPU and pinned memory, which census_bytes leaves out */
} vqtc_report;

vqtc_status vqtc_session_report(vqtc_session *session, vqtc_report *report);

typedef struct vqtc_matrix {
    const void *data; /* row-major and contiguous; valid until the result is destroyed */
    int64_t rows, columns;
    int64_t dtype;
} vqtc_matrix;

vqtc_status vqtc_result_matrix(vqtc_result *result, vqtc_matrix *matrix);
vqtc_status vqtc_result_value(vqtc_result *result, vqtc_value_ref *value);
vqtc_status vqtc_result_destroy(vqtc_result *result);

/* ---- A session's steps, for a host with its own transport (VQTC_EXECUTOR_OWNER only) ----
 *
 * Compare manifests. Then, for each row in turn: its owner produces, each packet is consumed by
 * the rank that it names, and every rank retires the row. Last, every rank publishes.
 * A step that fails ends the session and discards its output. */

/* Bytes that belong to the session and stay valid until it retires the row or is destroyed. */
typedef struct vqtc_packet {
    const void *data;
    int64_t size;     /* 0: nothing to send */
    int64_t receiver; /* may be the sender itself; -1 for a manifest */
} vqtc_packet;

/* Who does what for one row, and the blocks involved. */
typedef struct vqtc_contribution {
    int64_t row, input_owner, executor, output_owner;
    vqtc_value_ref left, right, output;
} vqtc_contribution;

vqtc_status vqtc_session_contribution(vqtc_session *session, int64_t row,
                                      vqtc_contribution *contribution);

/* Admits the session on this rank, as does whichever step comes first. */
vqtc_status vqtc_session_manifest(vqtc_session *session, vqtc_packet *manifest);

/* Compares another rank's manifest with this one's and names the field that differs. */
vqtc_status vqtc_session_check_manifest(vqtc_session *session, const void *data, int64_t size);

/* Reads the two contiguous rows before it returns. The packet holds their product, for the output
 * owner, or under an executor shift the rows themselves, for the executor. */
vqtc_status vqtc_session_produce(vqtc_session *session, int64_t row, const void *left,
                                 const void *right, vqtc_packet *packet);

/* Checks every byte, then applies the packet. An executor gets the product to send on in *next,
 * which may be NULL without an executor shift. */
vqtc_status vqtc_session_consume(vqtc_session *session, const void *data, int64_t size,
                                 vqtc_packet *next);

/* The receipt: call it once the output owner has consumed the row and this rank's send is over. */
vqtc_status vqtc_session_retire(vqtc_session *session, int64_t row);

/* Needs every row retired. *result is NULL except on the output owner. */
vqtc_status vqtc_session_publish(vqtc_session *session, vqtc_result **result);

/* ---- Tensors: out = alpha * einsum(subscripts, operands) + beta * out ---- */

#define VQTC_MAX_AXES 32

/* A rank's own part of a tensor, in the caller's memory. */
typedef struct vqtc_array {
    void *data; /* may be NULL if there are no elements */
    int64_t dtype;
    int64_t axes;
    const int64_t *shape;
    const int64_t *strides; /* NULL: row-major */
} vqtc_array;

/* How one axis is divided along one side of a process grid. Each part keeps its indices in order. */
typedef struct vqtc_split {
    int64_t axis;
    int64_t label; /* an output may name the axis by its subscript, as in 'P', instead */
    int64_t parts; /* default: all ranks */
    /* Block-cyclic: blocks of this size are dealt round the parts, starting at part `source`. */
    int64_t block, source;
    /* With block 0, slabs in order, of these `parts` sizes. NULL: even ones, the larger first;
     * but for an output, those of an operand that is split in slabs along the same label. */
    const int64_t *sizes;
} vqtc_split;

enum {
    VQTC_REPLICATED = 0, /* whole on every rank; the copies are compared at each use */
    VQTC_VERIFIED = 1,   /* the same, but known to be equal */
    VQTC_ROOT = 2,       /* whole on rank `root` */
    VQTC_SPLIT = 3,      /* rank r has part r of split[0] */
    VQTC_GRID = 4        /* rank i * split[1].parts + j has part i of split[0] and j of split[1] */
};

/* Ranks past the last part hold nothing. */
typedef struct vqtc_placement {
    int64_t kind;
    int64_t root;
    vqtc_split split[2];
} vqtc_placement;

/* A whole tensor, without its data. */
typedef struct vqtc_layout {
    int64_t dtype;
    int64_t axes;
    int64_t shape[VQTC_MAX_AXES];
    vqtc_placement placement;
} vqtc_layout;

/* A layout on which the ranks have agreed, and this rank's part, which is not copied. */
typedef struct vqtc_tensor vqtc_tensor;

/* Collective. The whole shape and the slabs' sizes follow from the ranks' parts, so `sizes` is not
 * read. local may be NULL on a rank that holds nothing. placement NULL means replicated: the
 * copies are compared now, and the caller then keeps them equal. */
vqtc_status vqtc_tensor_create(vqtc_context *context, const vqtc_array *local,
                               const vqtc_placement *placement, vqtc_tensor **tensor);

/* Either output may be NULL. Pointers in them last as long as the tensor. */
vqtc_status vqtc_tensor_describe(vqtc_tensor *tensor, vqtc_layout *layout, vqtc_array *local);
vqtc_status vqtc_tensor_destroy(vqtc_tensor *tensor);

/* What a plan must know of an operand beside its layout. */
typedef struct vqtc_operand_options {
    int64_t conjugate;
    /* Positive: the operand is not in memory, and vqtc_run_options.provide makes slabs of it.
     * Operands with one number are one stream. The layout is VQTC_SPLIT: slabs are ranges of that
     * axis, and each rank is asked for its own part only. */
    int64_t stream;
    /* Non-zero: each index of the stream may be asked for once only, in ascending order. */
    int64_t single_pass;
    int64_t max_slab; /* the most indices in one request; default: the plan's choice */
} vqtc_operand_options;

/* What is computed. It must be the same on every rank. */
typedef struct vqtc_einsum_options {
    uint64_t struct_size;
    int64_t conjugate[2]; /* by operand */
    int64_t compensated;  /* non-zero: compensated summation instead of pairwise */
    /* Summed labels, outermost first: all that operands share, and any others. Default: as they
     * appear in the operand with more elements, or in the first on a tie. */
    const char *order;
    /* The order in which operands are contracted, in opt_einsum's form: "[(1, 2), (0, 1)]".
     * Default: chosen from the shapes alone. */
    const char *path;
    /* The next two are for vqtc_plan_create only. */
    const vqtc_operand_options *operands; /* NULL, or one for each */
    /* Non-zero: the output, which is VQTC_SPLIT, goes to vqtc_run_options.consume in slabs of that
     * axis. Unless the split has sizes or a block, the plan chooses which part gets each slab. */
    int64_t streamed_output;
    int64_t max_slab;     /* of a streamed output, as for an operand */
    int64_t copied_slabs; /* non-zero: count a copy that consume makes of each slab */
} vqtc_einsum_options;

/* A request for a slab of a streamed operand, or a finished slab of a streamed output. */
typedef struct vqtc_slab {
    int64_t stream;       /* the operand's number; 0 for the output */
    int64_t first, count; /* the indices along the split axis; the other axes are whole */
    int64_t dtype, axes;
    const int64_t *shape;
    /* In a request, a row-major buffer of vqtc's and its strides. Fill it, or set both to your own
     * memory, which must stay unchanged until the next request for that stream or the end of the
     * run. A finished slab may be read until the callback returns. */
    void *data;
    int64_t strides[VQTC_MAX_AXES];
    int64_t done;  /* set it to non-zero on success; otherwise the run fails on every rank */
    char *message; /* on failure, as in vqtc_rows */
} vqtc_slab;

/* What may change from one run to the next. alpha and beta must be the same on every rank. */
typedef struct vqtc_run_options {
    uint64_t struct_size;
    const double *alpha, *beta; /* each a real and an imaginary part; NULL: 1 and 0 */
    int64_t memory_limit;       /* default: the context's */
    int64_t threads;            /* default: the context's */
    int64_t held_bytes;         /* what the caller holds for this call and wants counted */
    /* Non-zero: out was allocated for this call, on every rank. The census then counts it, and
     * the call can be cancelled or fail recoverably at any time, leaving out undefined. Otherwise
     * out is written only after a commit point, past which the call ends well or fatally. */
    int64_t new_output;
    void (*poll)(void *user, int32_t *cancel); /* as in vqtc_provider */
    void *user;
    /* For a plan with streams. They run as vqtc_provider's callbacks do. A slab that consume gets
     * is final, even if the run fails later: those are the slabs that a failed run delivered. */
    void (*provide)(void *user, vqtc_slab *slab);
    void (*consume)(void *user, vqtc_slab *slab);
    int64_t device_held_bytes; /* as held_bytes, under device_memory_limit */
} vqtc_run_options;

/* vqtc_tensor_create, which the poll callback of run can cancel. Its other fields play no part. */
vqtc_status vqtc_tensor_create_polled(vqtc_context *context, const vqtc_array *local,
                                      const vqtc_placement *placement, const vqtc_run_options *run,
                                      vqtc_tensor **tensor);

/* Collective. subscripts are NumPy's; right is NULL for one operand. out may overlap an operand.
 * Either options may be NULL. Plans are reused from a bounded cache. */
vqtc_status vqtc_einsum(vqtc_context *context, const char *subscripts, vqtc_tensor *left,
                        vqtc_tensor *right, vqtc_tensor *out, const vqtc_einsum_options *options,
                        const vqtc_run_options *run);

/* An einsum on given layouts. It needs no context, data or MPI, and threads may share it. */
typedef struct vqtc_plan vqtc_plan;

#define VQTC_MAX_OPERANDS 64

/* Plans for `count` operands on that many ranks. output NULL means replicated. */
vqtc_status vqtc_plan_create(const char *subscripts, const vqtc_layout *operands, int64_t count,
                             const vqtc_placement *output, int64_t ranks,
                             const vqtc_einsum_options *options, vqtc_plan **plan);
vqtc_status vqtc_plan_destroy(vqtc_plan *plan);

/* The output's layout, whose pointers last as long as the plan. It is complex if an operand is;
 * a run also takes a complex out for a real product. */
vqtc_status vqtc_plan_output(vqtc_plan *plan, vqtc_layout *layout);

/* The pairs that the plan contracts, in the form of vqtc_einsum_options.path. */
vqtc_status vqtc_plan_path(vqtc_plan *plan, char path[VQTC_TEXT_BYTES]);

/* The shape of a rank's part of a layout on that many ranks. *holds is 0 if it has no part. */
vqtc_status vqtc_layout_local(const vqtc_layout *layout, int64_t rank, int64_t ranks,
                              int64_t shape[VQTC_MAX_AXES], int64_t *holds);

/* A question to a plan, and its answer. */
typedef struct vqtc_census {
    uint64_t struct_size;
    /* In. */
    int64_t rank;         /* -1: the rank that needs most */
    int64_t memory_limit; /* of every rank; default none */
    int64_t threads;      /* default 1 */
    int64_t held_bytes, new_output;
    int64_t same_array; /* both operands will be one array */
    /* Out; rank is filled in too. */
    int64_t required_bytes, preferred_bytes;
    int64_t fits; /* if 0, the rest describes the leanest schedule */
    int64_t census_bytes, sent_bytes, received_bytes;
    int64_t operand_bytes; /* the rank's own parts, which no cap counts */
    double flops;
    char route[VQTC_TEXT_BYTES];
    char census[VQTC_TEXT_BYTES]; /* one "item: bytes" line per buffer */
} vqtc_census;

vqtc_status vqtc_plan_census(vqtc_plan *plan, vqtc_census *census);

/* The fewest ranks that bisection finds, at most 2^20, on which the census fits its memory_limit
 * when each split of the plan's layouts is spread evenly over them.
 * Fails with VQTC_ERROR_ADMISSION if none do. */
vqtc_status vqtc_plan_fewest_ranks(vqtc_plan *plan, const vqtc_census *census, int64_t *ranks);

/* The smallest memory limit with which vqtc_plan_run would take these arguments on a rank. Unlike
 * a census, it knows if out overlaps an operand. An array yet to be made may have NULL data. */
vqtc_status vqtc_plan_required_bytes(vqtc_plan *plan, int64_t rank, const vqtc_array *operands,
                                     const vqtc_array *out, const vqtc_run_options *run,
                                     int64_t *bytes);

/* Collective. Takes this rank's part of each operand and of out; a part that the rank does not
 * hold, or that is streamed, is not read, and out may then be NULL. run and report may be NULL. */
vqtc_status vqtc_plan_run(vqtc_context *context, vqtc_plan *plan, const vqtc_array *operands,
                          const vqtc_array *out, const vqtc_run_options *run, vqtc_report *report);

/* ---- Blocks: block-sparse and ragged tensors ----
 *
 * A tensor of blocks stands for the dense one that is zero outside all ranks' blocks. */

enum {
    VQTC_AXIS_TILED = 0,    /* consecutive tiles, of which each block has one */
    VQTC_AXIS_SELECTED = 1, /* one list of coordinates, which every block has */
    VQTC_AXIS_DEPENDENT = 2 /* a length or a list for each tile of the axis `parent` */
};

/* Must be the same on every rank. */
typedef struct vqtc_axis {
    int64_t kind;
    int64_t count;        /* of tiles or lists */
    const int64_t *sizes; /* of each */
    /* The lists one after another, each in the order of the blocks' elements and without repeats.
     * NULL: each list counts up from 0. */
    const int64_t *coordinates;
    int64_t parent; /* a tiled axis */
    int64_t extent; /* of the dense axis; default: the least that holds all coordinates */
} vqtc_axis;

#define VQTC_ANY_DTYPE (-1) /* on a rank without values: whichever dtype the others have */

/* One rank's blocks. A block's shape follows from its key and the axes. */
typedef struct vqtc_block_list {
    uint64_t struct_size;
    int64_t dtype;
    int64_t axes;
    const vqtc_axis *axis;
    int64_t count;
    /* `axes` entries for each block: its tile along a tiled axis, and 0 along any other. */
    const int64_t *keys;
    /* NULL for a block with elements declares it unavailable: an einsum that needs it fails. */
    void *const *data;
    const int64_t *strides; /* `axes` entries for each block; NULL: all are row-major */
    const int64_t *shapes;  /* likewise, to have them checked; may be NULL */
} vqtc_block_list;

/* The axes on which the ranks have agreed, and this rank's blocks. */
typedef struct vqtc_blocks vqtc_blocks;

/* Collective. Any block may be on any one rank. The values are not copied, but all else is. */
vqtc_status vqtc_blocks_create(vqtc_context *context, const vqtc_block_list *list,
                               vqtc_blocks **blocks);

/* Fills in every field. The pointers last as long as the tensor. */
vqtc_status vqtc_blocks_describe(vqtc_blocks *blocks, vqtc_block_list *list);

/* Also frees the values of a result. */
vqtc_status vqtc_blocks_destroy(vqtc_blocks *blocks);

/* Blocks or, if that is NULL, a dense tensor as vqtc_tensor_describe gives it. */
typedef struct vqtc_blocks_operand {
    vqtc_blocks *blocks;
    const vqtc_array *local;   /* may be NULL on a rank that holds nothing */
    const vqtc_layout *layout; /* NULL: every rank has the whole, and the copies are compared */
} vqtc_blocks_operand;

/* Where the result goes. With all fields zero it is new blocks, which are shared out by flops. */
typedef struct vqtc_blocks_output {
    uint64_t struct_size;
    /* Existing blocks. They must have every element that the result reaches, unless masked is
     * non-zero: then the other elements are not computed. */
    vqtc_blocks *blocks;
    int64_t masked;
    /* A dense result, if either is set: its placement, by default replicated, and this rank's part.
     * A plan needs the part only to see whether it overlaps an operand. */
    const vqtc_placement *placement;
    const vqtc_array *local;
    int64_t make_complex; /* non-zero: new blocks are complex even if the result is real */
} vqtc_blocks_output;

/* Collective. As vqtc_einsum, for any mix of blocks and dense tensors. output, options, run and
 * report may be NULL, and so may result unless the output is new blocks. */
vqtc_status vqtc_blocks_einsum(vqtc_context *context, const char *subscripts,
                               const vqtc_blocks_operand *operands, int64_t count,
                               const vqtc_blocks_output *output, const vqtc_einsum_options *options,
                               const vqtc_run_options *run, vqtc_report *report,
                               vqtc_blocks **result);

/* One rank's part of such an einsum, for any tensors with the same blocks on the same ranks. */
typedef struct vqtc_blocks_plan vqtc_blocks_plan;

/* Collective. It reads no values and keeps no tensor. Of run, it uses only memory_limit, poll
 * and user. */
vqtc_status vqtc_blocks_plan_create(vqtc_context *context, const char *subscripts,
                                    const vqtc_blocks_operand *operands, int64_t count,
                                    const vqtc_blocks_output *output,
                                    const vqtc_einsum_options *options, const vqtc_run_options *run,
                                    vqtc_blocks_plan **plan);
vqtc_status vqtc_blocks_plan_destroy(vqtc_blocks_plan *plan);

/* As vqtc_plan_output. The placement means nothing unless the result is dense. */
vqtc_status vqtc_blocks_plan_output(vqtc_blocks_plan *plan, vqtc_layout *layout);

/* As vqtc_plan_path. */
vqtc_status vqtc_blocks_plan_path(vqtc_blocks_plan *plan, char path[VQTC_TEXT_BYTES]);

/* census.rank must be this rank, and fits speaks for it alone. The traffic is the least: a rank
 * with a low limit fetches some blocks again. */
vqtc_status vqtc_blocks_plan_census(vqtc_blocks_plan *plan, vqtc_census *census);

/* Collective. */
vqtc_status vqtc_blocks_plan_run(vqtc_context *context, vqtc_blocks_plan *plan,
                                 const vqtc_blocks_operand *operands, int64_t count,
                                 const vqtc_blocks_output *output, const vqtc_run_options *run,
                                 vqtc_report *report, vqtc_blocks **result);

/* ---- Records and progress ---- */

/* One rank's account of an operation. */
typedef struct vqtc_record {
    uint64_t struct_size;
    char operation[256]; /* an einsum's subscripts, or "contract" */
    int64_t failed;
    /* The calling thread's time, and its five parts. */
    double seconds;
    double provider_seconds;   /* in the host's callbacks */
    double packing_seconds;    /* copying operands, results and messages */
    double arithmetic_seconds; /* multiplying */
    double waiting_seconds;    /* for other ranks */
    double other_seconds;      /* checks, planning and admission */
    double flops;
    int64_t sent_bytes, received_bytes;
    int64_t census_bytes, peak_bytes; /* as predicted at admission, and as the ledger held */
    /* Of all ranks, and the same on each. A rank is busy while it is not waiting. */
    double total_flops;
    double imbalance; /* the busiest rank's busy time over the mean: 1 if all are equally busy */
    int64_t busiest_rank;
} vqtc_record;

/* The record of the context's latest operation. VQTC_ERROR_STATE if it has not run one. */
vqtc_status vqtc_context_record(vqtc_context *context, vqtc_record *record);

/* How far this rank has come with its own part of an operation. */
typedef struct vqtc_progress {
    uint64_t struct_size;
    const char *operation; /* as in the record; valid until the callback returns */
    double done_flops, total_flops;
    double seconds; /* since the operation began */
    int64_t ended;  /* non-zero in the last call, which comes when all ranks have finished */
    int64_t failed;
} vqtc_progress;

/* Runs on the calling thread, like a provider. It must not throw, longjmp or use the context. */
typedef void vqtc_progress_callback(void *user, const vqtc_progress *progress);

/* Has `callback` called about every 100 ms of each later operation, and once at its end. NULL
 * stops the calls. Any of the ranks may have one. */
vqtc_status vqtc_context_set_progress(vqtc_context *context, vqtc_progress_callback *callback,
                                      void *user);

/* This rank's share of the memory that its node and cgroup have available now. */
vqtc_status vqtc_context_available_bytes(vqtc_context *context, int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
