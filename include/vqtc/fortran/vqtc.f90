! vqtc for Fortran 2018: contexts, tensors and einsum on column-major arrays.
!
! Compile this file with your program's compiler, and link with -lvqtc. A procedure that fails sets
! stat and errmsg, as allocate does; without stat, it stops the program with the message.
! Axes count from 1, and ranks from 0. vqtc.h has the meaning of each option.
module vqtc
    use, intrinsic :: iso_c_binding
    implicit none
    private

    public :: vqtc_context_create, vqtc_context_close, vqtc_context_abandon, vqtc_context_follow
    public :: vqtc_last_error
    public :: vqtc_root, vqtc_split, vqtc_grid
    public :: vqtc_tensor_create, vqtc_tensor_shape, vqtc_tensor_destroy, vqtc_conj, vqtc_einsum

    integer, parameter, public :: VQTC_OK = 0, VQTC_ERROR_ARGUMENT = 1, VQTC_ERROR_STATE = 2, &
        VQTC_ERROR_UNSUPPORTED = 3, VQTC_ERROR_LIMIT = 4, VQTC_ERROR_ADMISSION = 5, &
        VQTC_ERROR_DISAGREEMENT = 6, VQTC_ERROR_PROVIDER = 7, VQTC_ERROR_NONFINITE = 8, &
        VQTC_ERROR_CANCELLED = 9, VQTC_ERROR_MESSAGE = 10, VQTC_ERROR_CONFLICT = 11, &
        VQTC_ERROR_FORKED = 12, VQTC_ERROR_INTERNAL = 13, VQTC_ERROR_ABANDONED = 14, &
        VQTC_ERROR_TIMEOUT = 15, VQTC_ERROR_TRANSPORT = 16, VQTC_ERROR_DEVICE = 17

    integer, parameter :: i64 = c_int64_t, TEXT_BYTES = 1024, MAX_AXES = 32
    integer, parameter :: COMPLEX128 = 0, FLOAT64 = 1
    integer, parameter :: ON_ROOT = 2, ON_SPLIT = 3, ON_GRID = 4

    type, public :: vqtc_context
        type(c_ptr) :: handle = c_null_ptr
        integer :: rank = 0, ranks = 0, threads = 0
    end type

    type, public :: vqtc_tensor
        type(c_ptr) :: handle = c_null_ptr
        logical, private :: conjugated = .false.
    end type

    type, public :: vqtc_error
        integer :: status, rank
        integer(i64) :: required_bytes, cap
        character(:), allocatable :: message
    end type

    ! Collective: (tensor, context, local, placement, stat, errmsg). local is this rank's part, which
    ! is not copied. A rank that holds nothing may leave it out.
    interface vqtc_tensor_create
        module procedure real_1, real_2, real_3, real_4, real_5, real_6, real_7, real_8
        module procedure complex_1, complex_2, complex_3, complex_4, complex_5, complex_6, complex_7, complex_8
        module procedure tensor_held_elsewhere
    end interface

    ! Collective: (context, subscripts, operands, out, alpha, beta, order, path, compensated, stat, errmsg).
    ! out = alpha * einsum(subscripts, operands) + beta * out, where the labels follow the axes as
    ! Fortran declares them. out is a tensor, or an array that gets the whole result on every rank.
    interface vqtc_einsum
        module procedure einsum_to_tensor, einsum_to_real, einsum_to_complex
    end interface

    include "c_interface.inc"

contains

    ! ---- Errors and text ----

    ! The calling thread's latest failure.
    type(vqtc_error) function vqtc_last_error() result(error)
        type(c_error), pointer :: native
        integer :: length

        call c_f_pointer(c_last_error(), native)
        error%status = native%status
        error%rank = native%rank
        error%required_bytes = native%required_bytes
        error%cap = native%cap
        length = findloc(ichar(native%message), 0, dim=1) - 1
        error%message = transfer(native%message(:length), repeat(" ", length))
    end function

    subroutine report(status, stat, errmsg)
        integer(c_int32_t), intent(in) :: status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(vqtc_error) :: error

        if (present(stat)) stat = status
        if (status == VQTC_OK) return
        error = vqtc_last_error()
        if (present(errmsg)) errmsg = error%message
        if (.not. present(stat)) error stop "vqtc: "//error%message
    end subroutine

    ! Fails a collective call on every rank, for an argument that is bad on this one.
    integer(c_int32_t) function refuse(context, why)
        type(vqtc_context), intent(in) :: context
        character(*), intent(in) :: why
        type(c_error) :: error

        error%status = VQTC_ERROR_ARGUMENT
        error%message(:len(why)) = transfer(why, error%message)
        refuse = c_decline(context%handle, error)
    end function

    ! Points to a C string that lasts as long as `kept`, or to none if the text is absent.
    subroutine pass_text(text, kept, address)
        character(*), intent(in), optional :: text
        character(:, c_char), allocatable, target, intent(out) :: kept
        type(c_ptr), intent(out) :: address

        address = c_null_ptr
        if (.not. present(text)) return
        kept = trim(text)//c_null_char
        address = c_loc(kept)
    end subroutine

    ! ---- Contexts ----

    ! Collective over comm, which under mpi_f08 is comm%MPI_VAL. Without it, the context is serial.
    ! The limits are sizes such as "2GiB".
    subroutine vqtc_context_create(context, comm, memory_limit, threads, timeout, device, device_memory_limit, &
                                   stat, errmsg)
        type(vqtc_context), intent(out) :: context
        integer(c_int32_t), intent(in), optional :: comm
        character(*), intent(in), optional :: memory_limit, device, device_memory_limit
        integer, intent(in), optional :: threads
        real(c_double), intent(in), optional :: timeout
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_context_options) :: options
        type(c_context_info) :: info
        character(:, c_char), allocatable, target :: c_device
        integer(c_int32_t) :: status

        options%struct_size = c_sizeof(options)
        if (present(threads)) options%threads = threads
        if (present(timeout)) options%timeout = timeout
        call pass_text(device, c_device, options%device)
        status = VQTC_OK
        if (present(memory_limit)) status = c_parse_bytes(trim(memory_limit)//c_null_char, options%memory_limit)
        if (present(device_memory_limit) .and. status == VQTC_OK) &
            status = c_parse_bytes(trim(device_memory_limit)//c_null_char, options%device_memory_limit)
        if (status /= VQTC_OK) options%refusal = c_last_error()
        if (present(comm)) then
            status = c_create(comm, options, context%handle)
        else
            status = c_create_serial(options, context%handle)
        end if
        info%struct_size = c_sizeof(info)
        if (status == VQTC_OK) status = c_describe(context%handle, info)
        context = vqtc_context(context%handle, int(info%rank), int(info%ranks), int(info%threads))
        call report(status, stat, errmsg)
    end subroutine

    ! Collective.
    subroutine vqtc_context_close(context, stat, errmsg)
        type(vqtc_context), intent(inout) :: context
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_close(context%handle, c_null_ptr), stat, errmsg)
        context = vqtc_context()
    end subroutine

    ! Closes the context on a rank that cannot go on. The others fail with this reason.
    subroutine vqtc_context_abandon(context, reason, stat, errmsg)
        type(vqtc_context), intent(inout) :: context
        character(*), intent(in) :: reason
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_abandon(context%handle, trim(reason)//c_null_char, c_null_ptr), stat, errmsg)
        context = vqtc_context()
    end subroutine

    ! Makes each later call wait for what a CUDA stream has queued by then.
    subroutine vqtc_context_follow(context, stream, stat, errmsg)
        type(vqtc_context), intent(in) :: context
        integer(c_intptr_t), intent(in) :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_follow(context%handle, stream), stat, errmsg)
    end subroutine

    ! ---- Placements ----

    pure type(vqtc_placement) function vqtc_root(rank) result(placement)
        integer, intent(in) :: rank

        placement = vqtc_placement(ON_ROOT, rank)
    end function

    ! Slabs of an axis in rank order or, with block, blocks of it dealt round from part `source`.
    pure type(vqtc_placement) function vqtc_split(axis, block, parts, source) result(placement)
        integer, intent(in) :: axis
        integer, intent(in), optional :: block, parts, source

        placement%kind = ON_SPLIT
        placement%split(1)%axis = axis - 1_i64
        if (present(block)) placement%split(1)%block = block
        if (present(parts)) placement%split(1)%parts = parts
        if (present(source)) placement%split(1)%source = source
    end function

    ! Two splits on a process grid, where ranks count along the second one first.
    pure type(vqtc_placement) function vqtc_grid(first, second) result(placement)
        type(vqtc_placement), intent(in) :: first, second

        placement = vqtc_placement(ON_GRID, 0, [first%split(1), second%split(1)])
    end function

    ! ---- Tensors ----

    include "arrays.inc"

    integer(c_int32_t) function wrap(tensor, context, first, element_bytes, extents, step_bytes, placement)
        type(vqtc_tensor), intent(out) :: tensor
        type(vqtc_context), intent(in) :: context
        type(c_ptr), intent(in) :: first
        integer, intent(in) :: element_bytes
        integer(i64), intent(in) :: extents(:), step_bytes(:)
        type(vqtc_placement), intent(in), optional :: placement
        integer(i64), target :: c_extents(MAX_AXES), strides(MAX_AXES)
        type(vqtc_placement) :: given

        if (present(placement)) given = placement
        if (given%kind >= ON_SPLIT .and. any(given%split%axis < 0 .or. given%split%axis >= size(extents))) then
            wrap = refuse(context, "a split must name one of the array's axes, which count from 1")
        else if (any(mod(step_bytes, int(element_bytes, i64)) /= 0)) then
            wrap = refuse(context, "the array's stride is not a whole number of elements; pass a copy")
        else
            c_extents(:size(extents)) = extents
            strides(:size(extents)) = step_bytes/element_bytes
            wrap = c_tensor(context%handle, c_array(first, merge(FLOAT64, COMPLEX128, element_bytes == 8), &
                                                    size(extents), c_loc(c_extents), c_loc(strides)), &
                            given, tensor%handle)
        end if
    end function

    subroutine tensor_held_elsewhere(tensor, context, placement, stat, errmsg)
        type(vqtc_tensor), intent(out) :: tensor
        type(vqtc_context), intent(in) :: context
        type(vqtc_placement), intent(in), optional :: placement
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_tensor(context%handle, placement=placement, tensor=tensor%handle), stat, errmsg)
    end subroutine

    ! The shape of the whole tensor.
    function vqtc_tensor_shape(tensor) result(extents)
        type(vqtc_tensor), intent(in) :: tensor
        integer(i64), allocatable :: extents(:)
        type(c_layout) :: layout

        call report(c_tensor_describe(tensor%handle, layout))
        extents = layout%shape(:layout%axes)
    end function

    impure elemental subroutine vqtc_tensor_destroy(tensor)
        type(vqtc_tensor), intent(inout) :: tensor

        call report(c_tensor_destroy(tensor%handle))
        tensor = vqtc_tensor()
    end subroutine

    ! The same tensor, to be read as its complex conjugate. Nothing is copied.
    elemental type(vqtc_tensor) function vqtc_conj(tensor)
        type(vqtc_tensor), intent(in) :: tensor

        vqtc_conj = vqtc_tensor(tensor%handle, .not. tensor%conjugated)
    end function

    include "einsum.inc"
end module
