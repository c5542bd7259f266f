package main

/*
#include "guest.h"
#include <stdlib.h>
#include <unistd.h>
*/
import "C"

import (
	"runtime"
	"strings"
	"unsafe"

	"vqtc/core/kernel"
)

// getenv sees what the host has set since loading, which os.Getenv does not.
func getenv(name string) string {
	terminated := name + "\x00"
	return C.GoString(C.getenv((*C.char)(unsafe.Pointer(unsafe.StringData(terminated)))))
}

// warn avoids os.Stderr, which ends the process on a broken pipe whatever the host has chosen.
func warn(lines string) {
	text := []byte("vqtc: " + strings.ReplaceAll(lines, "\n", "\nvqtc: ") + "\n")
	C.write(C.STDERR_FILENO, unsafe.Pointer(&text[0]), C.size_t(len(text)))
}

// allowThreads is needed because Go sized itself from the loading thread's affinity mask.
func allowThreads(threads int) {
	if threads > 1 && threads <= kernel.MaxThreads && threads > runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(threads)
	}
}

// longOperationProducts is the work that always repays a check of the signal handlers.
const longOperationProducts = 1 << 28

func repairSignals() { C.guest_repair_signals() }

func repairSignalsBefore(products float64) {
	if products >= longOperationProducts {
		repairSignals()
	}
}
