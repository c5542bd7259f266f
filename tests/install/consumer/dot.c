#include <stdio.h>
#include <vqtc.h>

int main(void) {
    double x[] = {1, 2, 3}, dot = 0;
    const int64_t shape[] = {3};
    const vqtc_array vector = {x, VQTC_FLOAT64, 1, shape, NULL};
    const vqtc_array scalar = {&dot, VQTC_FLOAT64, 0, NULL, NULL};
    vqtc_context *context;
    vqtc_tensor *in, *out;
    if (vqtc_context_create_serial(NULL, &context) ||
        vqtc_tensor_create(context, &vector, NULL, &in) ||
        vqtc_tensor_create(context, &scalar, NULL, &out) ||
        vqtc_einsum(context, "i,i->", in, in, out, NULL, NULL))
        return 1;
    printf("%g\n", dot);
    return vqtc_context_close(context, NULL);
}
