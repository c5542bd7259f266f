! Part of vqtc.f90: what it uses of vqtc.h. A struct that can grow stops at the last field used.

type, bind(c) :: c_split
    integer(i64) :: axis = 0, label = 0, parts = 0, block = 0, source = 0
    type(c_ptr) :: sizes = c_null_ptr
end type

! By default, replicated.
type, bind(c), public :: vqtc_placement
    private
    integer(i64) :: kind = 0, root = 0
    type(c_split) :: split(2) = c_split()
end type

type, bind(c) :: c_error
    integer(c_int32_t) :: status, rank = -1
    integer(i64) :: row = -1, required_bytes = 0, cap = 0
    character(kind=c_char) :: message(TEXT_BYTES) = c_null_char
end type

type, bind(c) :: c_context_options
    integer(i64) :: struct_size = 0, memory_limit = 0
    real(c_double) :: timeout = 0
    integer(i64) :: threads = 0
    type(c_ptr) :: kernel = c_null_ptr, refusal = c_null_ptr, device = c_null_ptr
    integer(i64) :: device_memory_limit = 0
end type

type, bind(c) :: c_context_info
    integer(i64) :: struct_size = 0, rank = 0, ranks = 0, threads = 0
end type

type, bind(c) :: c_array
    type(c_ptr) :: data = c_null_ptr
    integer(i64) :: dtype = 0, axes = 0
    type(c_ptr) :: shape = c_null_ptr, strides = c_null_ptr
end type

type, bind(c) :: c_layout
    integer(i64) :: dtype, axes, shape(MAX_AXES)
    type(vqtc_placement) :: placement
end type

type, bind(c) :: c_operand_options
    integer(i64) :: conjugate = 0, stream = 0, single_pass = 0, max_slab = 0
end type

type, bind(c) :: c_einsum_options
    integer(i64) :: struct_size = 0, conjugate(2) = 0, compensated = 0
    type(c_ptr) :: order = c_null_ptr, path = c_null_ptr, operands = c_null_ptr
end type

type, bind(c) :: c_run_options
    integer(i64) :: struct_size = 0
    type(c_ptr) :: alpha = c_null_ptr, beta = c_null_ptr
end type

interface
    type(c_ptr) function c_last_error() bind(c, name="vqtc_last_error")
        import
    end function
    integer(c_int32_t) function c_parse_bytes(text, bytes) bind(c, name="vqtc_parse_bytes")
        import
        character(kind=c_char), intent(in) :: text(*)
        integer(i64), intent(out) :: bytes
    end function
    integer(c_int32_t) function c_create(comm, options, context) bind(c, name="vqtc_context_create")
        import
        integer(c_int32_t), value :: comm
        type(c_context_options), intent(in) :: options
        type(c_ptr), intent(out) :: context
    end function
    integer(c_int32_t) function c_create_serial(options, context) bind(c, name="vqtc_context_create_serial")
        import
        type(c_context_options), intent(in) :: options
        type(c_ptr), intent(out) :: context
    end function
    integer(c_int32_t) function c_describe(context, info) bind(c, name="vqtc_context_describe")
        import
        type(c_ptr), value :: context
        type(c_context_info), intent(inout) :: info
    end function
    integer(c_int32_t) function c_follow(context, stream) bind(c, name="vqtc_context_follow")
        import
        type(c_ptr), value :: context
        integer(c_intptr_t), value :: stream
    end function
    integer(c_int32_t) function c_close(context, outcome) bind(c, name="vqtc_context_close")
        import
        type(c_ptr), value :: context, outcome
    end function
    integer(c_int32_t) function c_abandon(context, reason, outcome) bind(c, name="vqtc_context_abandon")
        import
        type(c_ptr), value :: context, outcome
        character(kind=c_char), intent(in) :: reason(*)
    end function
    integer(c_int32_t) function c_decline(context, why) bind(c, name="vqtc_contract_decline")
        import
        type(c_ptr), value :: context
        type(c_error), intent(in) :: why
    end function
    integer(c_int32_t) function c_tensor(context, local, placement, tensor) bind(c, name="vqtc_tensor_create")
        import
        type(c_ptr), value :: context
        type(c_array), intent(in), optional :: local
        type(vqtc_placement), intent(in), optional :: placement
        type(c_ptr), intent(out) :: tensor
    end function
    integer(c_int32_t) function c_tensor_describe(tensor, layout, local) bind(c, name="vqtc_tensor_describe")
        import
        type(c_ptr), value :: tensor
        type(c_layout), intent(out) :: layout
        type(c_array), intent(out), optional :: local
    end function
    integer(c_int32_t) function c_tensor_destroy(tensor) bind(c, name="vqtc_tensor_destroy")
        import
        type(c_ptr), value :: tensor
    end function
    integer(c_int32_t) function c_plan(subscripts, operands, count, output, ranks, options, plan) &
        bind(c, name="vqtc_plan_create")
        import
        character(kind=c_char), intent(in) :: subscripts(*)
        type(c_layout), intent(in) :: operands(*)
        integer(i64), value :: count, ranks
        type(vqtc_placement), intent(in) :: output
        type(c_einsum_options), intent(in) :: options
        type(c_ptr), intent(out) :: plan
    end function
    integer(c_int32_t) function c_plan_run(context, plan, operands, out, run, report) bind(c, name="vqtc_plan_run")
        import
        type(c_ptr), value :: context, plan, report
        type(c_array), intent(in) :: operands(*), out
        type(c_run_options), intent(in) :: run
    end function
    integer(c_int32_t) function c_plan_destroy(plan) bind(c, name="vqtc_plan_destroy")
        import
        type(c_ptr), value :: plan
    end function
end interface
