/* Follows the samples of docs/c.md, and calls those that its first program does not. */
#include <assert.h>

static void check_scalapack(void) {
    double a[] = {1, 2, 0, 3, 4, 0}, c[] = {1, 1, 7, 1, 1, 7}; /* 2 x 2, in columns of 3 */
    const int desc[9] = {1, 0, 2, 2, 2, 2, 0, 0, 3};
    vqtc_context *context;
    vqtc_tensor *A, *C;
    assert(vqtc_context_create_serial(NULL, &context) == VQTC_OK);
    assert(wrap(context, a, desc, 2, 2, 1, 1, &A) == VQTC_OK);
    assert(wrap(context, c, desc, 2, 2, 1, 1, &C) == VQTC_OK);
    assert(update(context, A, A, C) == VQTC_OK);
    assert(c[0] == 11 && c[1] == 23 && c[2] == 7 && c[3] == 23 && c[4] == 51 && c[5] == 7);
}

static void check_stream(void) {
    static double weights[100000] = {0, 6}, gram[64];
    vqtc_context *context;
    assert(vqtc_context_create_serial(NULL, &context) == VQTC_OK);
    assert(weigh(context, 1, weights, gram) == VQTC_OK);
    assert(gram[0] == 1.5 && gram[2] == 0.75);
}

int main(int argc, char **argv) {
    check_scalapack();
    check_stream();
    ask();
    assert(vqtc_last_error()->status == VQTC_OK);
    return sample_main(argc, argv);
}
