//go:build !purego

#include "textflag.h"

// FOLD carries sum on by the distance of the factors, and adds what lies there.
#define FOLD(factors, next, sum, spare) \
	VPCLMULQDQ $0x11, factors, sum, spare; \
	VPCLMULQDQ $0x00, factors, sum, sum;   \
	VPTERNLOGD $0x96, next, spare, sum

// func fold(state uint32, data []byte, factors *[3][2]uint64) (rest [16]byte)
TEXT ·fold(SB), NOSPLIT, $0-56
	MOVQ data_base+8(FP), SI
	MOVQ data_len+16(FP), DI
	MOVQ factors+32(FP), DX
	ADDQ SI, DI

	MOVL      state+0(FP), AX
	VMOVD     AX, X0
	VPXORQ    (SI), Z0, Z0
	VMOVDQU64 64(SI), Z1
	VMOVDQU64 128(SI), Z2
	VMOVDQU64 192(SI), Z3

	VBROADCASTI32X4 (DX), Z4
	JMP             next

loop:
	FOLD(Z4, (SI), Z0, Z5)
	FOLD(Z4, 64(SI), Z1, Z5)
	FOLD(Z4, 128(SI), Z2, Z5)
	FOLD(Z4, 192(SI), Z3, Z5)

next:
	ADDQ $256, SI
	CMPQ SI, DI
	JB   loop

	VBROADCASTI32X4 16(DX), Z4
	FOLD(Z4, Z1, Z0, Z5)
	FOLD(Z4, Z2, Z0, Z5)
	FOLD(Z4, Z3, Z0, Z5)

	VEXTRACTI32X4 $1, Z0, X1
	VEXTRACTI32X4 $2, Z0, X2
	VEXTRACTI32X4 $3, Z0, X3
	VMOVDQU       32(DX), X4
	FOLD(X4, X1, X0, X5)
	FOLD(X4, X2, X0, X5)
	FOLD(X4, X3, X0, X5)

	LEAQ    rest+40(FP), AX
	VMOVDQU X0, (AX)
	VZEROUPPER
	RET
