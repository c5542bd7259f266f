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

/* Collective. It reads no values and keeps no tensor. Of run, it uses only poll and user. */
vqtc_status vqtc_blocks_plan_create(vqtc_context *context, const char *subscripts,
                                    const vqtc_blocks_operand *operands, int64_t count,
                                    const vqtc_blocks_output *output,
                                    const vqtc_einsum_options *options, const vqtc_run_options *run,
                                    vqtc_blocks_plan **plan);
vqtc_status vqtc_blocks_plan_destroy(vqtc_blocks_plan *plan);

/* As vqtc_plan_output. The placement means nothing unless the result is dense. */
vqtc_status vqtc_blocks_plan_output(vqtc_blocks_plan *plan, vqtc_layout *layout);

/* census.rank must be this rank, and fits speaks for it alone. The traffic is the least: a rank
 * with a low limit fetches some blocks again. */
vqtc_status vqtc_blocks_plan_census(vqtc_blocks_plan *plan, vqtc_census *census);

/* Collective. */
vqtc_status vqtc_blocks_plan_run(vqtc_context *context, vqtc_blocks_plan *plan,
                                 const vqtc_blocks_operand *operands, int64_t count,
                                 const vqtc_blocks_output *output, const vqtc_run_options *run,
                                 vqtc_report *report, vqtc_blocks **result);
