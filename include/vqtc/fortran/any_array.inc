! Part of vqtc.f90: the body of every procedure in arrays.inc. Its locate() takes one element's
! address twice: as plain(i) of an assumed-shape array, and as local(j) through the pointer.
type(vqtc_tensor), intent(out) :: tensor
type(vqtc_context), intent(in) :: context
type(vqtc_placement), intent(in), optional :: placement
integer, intent(out), optional :: stat
character(*), intent(inout), optional :: errmsg
integer(i64), allocatable :: extents(:), step_bytes(:), i(:), j(:)
type(c_ptr) :: first, seen(2)
integer :: axis

if (.not. associated(local)) then
    call tensor_held_elsewhere(tensor, context, placement, stat, errmsg)
    return
end if

! The layout of a descriptor is each compiler's own, so the strides come from addresses.
allocate (extents, source=shape(local, i64))
allocate (step_bytes, i, j, source=0*extents)
first = c_null_ptr
do axis = 0, merge(size(extents), -1, all(extents > 0))
    i = 1
    if (axis > 0) i(axis) = min(2_i64, extents(axis))
    j = lbound(local, kind=i64) + i - 1
    call locate(local)
    ! gfortran's two views differ for a component such as z%im, which it may also misplace.
    if (.not. c_associated(seen(1), seen(2))) then
        call report(refuse(context, "this compiler cannot pass a component, as in z%im, in place; pass a copy"), &
                    stat, errmsg)
        return
    end if
    if (axis == 0) first = seen(1)
    if (axis > 0) step_bytes(axis) = transfer(seen(1), 0_i64) - transfer(first, 0_i64)
end do
call report(wrap(tensor, context, first, storage_size(local)/8, extents, step_bytes, placement), stat, errmsg)
