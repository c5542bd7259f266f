// A C host that multiplies two tensors of blocks into a new one. bench/sparse/__main__.py calls it.
#include <vqtc.h>

extern "C" vqtc_status multiply_blocks(vqtc_context *context, const char *subscripts,
                                       vqtc_blocks *left, vqtc_blocks *right,
                                       vqtc_blocks **result) {
    const vqtc_blocks_operand operands[] = {{left}, {right}};
    return vqtc_blocks_einsum(context, subscripts, operands, 2, nullptr, nullptr, nullptr, nullptr,
                              result);
}
