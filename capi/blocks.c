/* The public symbols of block-sparse and ragged tensors. */
#include "entry.h"

ENTRY(vqtc_blocks_create(vqtc_context *context, const vqtc_block_list *list, vqtc_blocks **blocks),
      goBlocksCreate(HANDLE(context), IN(list), HANDLE_OUT(blocks)))
ENTRY(vqtc_blocks_describe(vqtc_blocks *blocks, vqtc_block_list *list),
      goBlocksDescribe(HANDLE(blocks), list))
ENTRY(vqtc_blocks_destroy(vqtc_blocks *blocks), goBlocksDestroy(HANDLE(blocks)))
ENTRY(vqtc_blocks_einsum(vqtc_context *context, const char *subscripts,
                         const vqtc_blocks_operand *operands, int64_t count,
                         const vqtc_blocks_output *output, const vqtc_einsum_options *options,
                         const vqtc_run_options *run, vqtc_report *report, vqtc_blocks **result),
      goBlocksEinsum(&call, HANDLE(context), IN(subscripts), IN(operands), count, IN(output),
                     IN(options), IN(run), report, HANDLE_OUT(result)))
ENTRY(vqtc_blocks_plan_create(vqtc_context *context, const char *subscripts,
                              const vqtc_blocks_operand *operands, int64_t count,
                              const vqtc_blocks_output *output, const vqtc_einsum_options *options,
                              const vqtc_run_options *run, vqtc_blocks_plan **plan),
      goBlocksPlanCreate(&call, HANDLE(context), IN(subscripts), IN(operands), count, IN(output),
                         IN(options), IN(run), HANDLE_OUT(plan)))
ENTRY(vqtc_blocks_plan_destroy(vqtc_blocks_plan *plan), goBlocksPlanDestroy(HANDLE(plan)))
ENTRY(vqtc_blocks_plan_output(vqtc_blocks_plan *plan, vqtc_layout *layout),
      goBlocksPlanOutput(HANDLE(plan), layout))
ENTRY(vqtc_blocks_plan_path(vqtc_blocks_plan *plan, char path[VQTC_TEXT_BYTES]),
      goBlocksPlanPath(HANDLE(plan), path))
ENTRY(vqtc_blocks_plan_census(vqtc_blocks_plan *plan, vqtc_census *census),
      goBlocksPlanCensus(HANDLE(plan), census))
ENTRY(vqtc_blocks_plan_run(vqtc_context *context, vqtc_blocks_plan *plan,
                           const vqtc_blocks_operand *operands, int64_t count,
                           const vqtc_blocks_output *output, const vqtc_run_options *run,
                           vqtc_report *report, vqtc_blocks **result),
      goBlocksPlanRun(&call, HANDLE(context), HANDLE(plan), IN(operands), count, IN(output),
                      IN(run), report, HANDLE_OUT(result)))
