#include "vqtc.h"

/* Handles pass through Go as numbers. */
#define AS(type) \
    static inline type *as_##type(uintptr_t handle) { return (type *)handle; }
AS(vqtc_context)
AS(vqtc_session)
AS(vqtc_result)
AS(vqtc_registry)
AS(vqtc_tensor)
AS(vqtc_plan)
