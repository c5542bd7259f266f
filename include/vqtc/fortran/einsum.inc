! Part of vqtc.f90: vqtc_einsum for each kind of output.

subroutine einsum_to_tensor(context, subscripts, operands, out, alpha, beta, order, path, compensated, stat, errmsg)
    type(vqtc_tensor), intent(in) :: out
    include "any_einsum.inc"
    type(c_layout) :: layout
    type(c_array) :: local

    if (out%conjugated) then
        call report(refuse(context, "out cannot be a conjugate; conjugate the operands instead"), stat, errmsg)
    else if (c_tensor_describe(out%handle, layout, local) /= VQTC_OK) then
        call report(refuse(context, "out has not been created, or has been destroyed"), stat, errmsg)
    else
        call einsum(context, subscripts, operands, local, layout%placement, &
                    alpha, beta, order, path, compensated, stat, errmsg)
    end if
end subroutine

subroutine einsum_to_real(context, subscripts, operands, out, alpha, beta, order, path, compensated, stat, errmsg)
    real(c_double), contiguous, target, intent(inout) :: out(..)
    include "any_einsum.inc"
    integer(i64), target :: extents(MAX_AXES), strides(MAX_AXES)

    call column_major(shape(out, i64), extents, strides)
    call einsum(context, subscripts, operands, c_array(c_loc(out), FLOAT64, rank(out), c_loc(extents), c_loc(strides)), &
                vqtc_placement(), alpha, beta, order, path, compensated, stat, errmsg)
end subroutine

subroutine einsum_to_complex(context, subscripts, operands, out, alpha, beta, order, path, compensated, stat, errmsg)
    complex(c_double), contiguous, target, intent(inout) :: out(..)
    include "any_einsum.inc"
    integer(i64), target :: extents(MAX_AXES), strides(MAX_AXES)

    call column_major(shape(out, i64), extents, strides)
    call einsum(context, subscripts, operands, c_array(c_loc(out), COMPLEX128, rank(out), c_loc(extents), c_loc(strides)), &
                vqtc_placement(), alpha, beta, order, path, compensated, stat, errmsg)
end subroutine

subroutine column_major(given, extents, strides)
    integer(i64), intent(in) :: given(:)
    integer(i64), intent(out) :: extents(:), strides(:)
    integer :: axis

    do axis = 1, size(given)
        extents(axis) = given(axis)
        strides(axis) = product(given(:axis - 1))
    end do
end subroutine

subroutine einsum(context, subscripts, operands, out, placement, alpha, beta, order, path, compensated, stat, errmsg)
    type(c_array), intent(in) :: out
    type(vqtc_placement), intent(in) :: placement
    include "any_einsum.inc"
    type(c_layout) :: layouts(size(operands))
    type(c_array) :: parts(size(operands))
    type(c_operand_options), target :: marks(size(operands) + 1)
    type(c_einsum_options) :: options
    type(c_run_options) :: run
    type(c_error), pointer :: why
    complex(c_double), target :: factors(2)
    character(:, c_char), allocatable, target :: c_order, c_path
    type(c_ptr) :: plan
    integer(c_int32_t) :: status, ignored
    logical :: numbers
    integer :: i

    do i = 1, size(operands)
        marks(i)%conjugate = merge(1, 0, operands(i)%conjugated)
        if (c_tensor_describe(operands(i)%handle, layouts(i), parts(i)) == VQTC_OK) cycle
        call report(refuse(context, "an operand has not been created, or has been destroyed"), stat, errmsg)
        return
    end do
    options%struct_size = c_sizeof(options)
    options%operands = c_loc(marks)
    if (present(compensated)) options%compensated = merge(1, 0, compensated)
    call pass_text(order, c_order, options%order)
    call pass_text(path, c_path, options%path)

    numbers = .true.
    factors = [1, 0]
    if (present(alpha)) call convert(alpha, factors(1), numbers)
    if (present(beta)) call convert(beta, factors(2), numbers)
    run = c_run_options(c_sizeof(run), c_loc(factors(1)), c_loc(factors(2)))

    if (.not. numbers) then
        status = refuse(context, "alpha and beta must be integer, real or complex")
    else if (c_plan(trim(subscripts)//c_null_char, layouts, size(operands, kind=i64), placement, &
                    int(context%ranks, i64), options, plan) /= VQTC_OK) then
        call c_f_pointer(c_last_error(), why)
        status = c_decline(context%handle, why)
    else
        status = c_plan_run(context%handle, plan, parts, out, run, c_null_ptr)
        ignored = c_plan_destroy(plan)
    end if
    call report(status, stat, errmsg)
end subroutine

subroutine convert(number, factor, known)
    class(*), intent(in) :: number
    complex(c_double), intent(inout) :: factor
    logical, intent(inout) :: known

    select type (number)
    type is (integer(c_int32_t)); factor = cmplx(number, kind=c_double)
    type is (integer(c_int64_t)); factor = cmplx(number, kind=c_double)
    type is (real(c_float)); factor = number
    type is (real(c_double)); factor = number
    type is (complex(c_float)); factor = number
    type is (complex(c_double)); factor = number
    class default; known = .false.
    end select
end subroutine
