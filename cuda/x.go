package cuda

// #include <stdlib.h>
import "C"

func xenv(n string) string { return C.GoString(C.getenv(C.CString(n))) }
