#include "textflag.h"

// func resetRounding()
TEXT ·resetRounding(SB), NOSPLIT, $0-0
	MOVD ZR, FPCR
	RET

// func drainStreams()
TEXT ·drainStreams(SB), NOSPLIT, $0-0
	RET
