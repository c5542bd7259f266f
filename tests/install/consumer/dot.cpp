#include <cstdio>
#include <vqtc.hpp>

int main() {
    double x[] = {1, 2, 3}, dot;
    vqtc::Context().einsum("i,i->", {vqtc::Array(x, {3}), vqtc::Array(x, {3})},
                           vqtc::Array(&dot, {}));
    std::printf("%g\n", dot);
}
