#include "textflag.h"

// func resetRounding()
TEXT ·resetRounding(SB), NOSPLIT, $8-0
	MOVL    $0x1F80, (SP)
	LDMXCSR (SP)
	RET

// func drainStreams()
TEXT ·drainStreams(SB), NOSPLIT, $0-0
	SFENCE
	RET
