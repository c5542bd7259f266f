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
