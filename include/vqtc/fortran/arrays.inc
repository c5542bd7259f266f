! Part of vqtc.f90: vqtc_tensor_create for each type and number of axes.
!
! The tensor refers to the array, so the dummy is a pointer: the compiler then demands a target or a
! pointer, and never passes a temporary copy.

subroutine real_1(tensor, context, local, placement, stat, errmsg)
    real(c_double), pointer, intent(in) :: local(:)
    include "any_array.inc"
contains
    subroutine locate(plain)
        real(c_double), target, intent(in) :: plain(:)
        seen = [c_loc(plain(i(1))), c_loc(local(j(1)))]
    end subroutine
end subroutine

subroutine real_2(tensor, context, local, placement, stat, errmsg)
    real(c_double), pointer, intent(in) :: local(:, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        real(c_double), target, intent(in) :: plain(:, :)
        seen = [c_loc(plain(i(1), i(2))), c_loc(local(j(1), j(2)))]
    end subroutine
end subroutine

subroutine real_3(tensor, context, local, placement, stat, errmsg)
    real(c_double), pointer, intent(in) :: local(:, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        real(c_double), target, intent(in) :: plain(:, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3))), c_loc(local(j(1), j(2), j(3)))]
    end subroutine
end subroutine

subroutine real_4(tensor, context, local, placement, stat, errmsg)
    real(c_double), pointer, intent(in) :: local(:, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        real(c_double), target, intent(in) :: plain(:, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4))), c_loc(local(j(1), j(2), j(3), j(4)))]
    end subroutine
end subroutine

subroutine real_5(tensor, context, local, placement, stat, errmsg)
    real(c_double), pointer, intent(in) :: local(:, :, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        real(c_double), target, intent(in) :: plain(:, :, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4), i(5))), c_loc(local(j(1), j(2), j(3), j(4), j(5)))]
    end subroutine
end subroutine

subroutine real_6(tensor, context, local, placement, stat, errmsg)
    real(c_double), pointer, intent(in) :: local(:, :, :, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        real(c_double), target, intent(in) :: plain(:, :, :, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4), i(5), i(6))), c_loc(local(j(1), j(2), j(3), j(4), j(5), j(6)))]
    end subroutine
end subroutine

subroutine real_7(tensor, context, local, placement, stat, errmsg)
    real(c_double), pointer, intent(in) :: local(:, :, :, :, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        real(c_double), target, intent(in) :: plain(:, :, :, :, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4), i(5), i(6), i(7))), &
                c_loc(local(j(1), j(2), j(3), j(4), j(5), j(6), j(7)))]
    end subroutine
end subroutine

subroutine real_8(tensor, context, local, placement, stat, errmsg)
    real(c_double), pointer, intent(in) :: local(:, :, :, :, :, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        real(c_double), target, intent(in) :: plain(:, :, :, :, :, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4), i(5), i(6), i(7), i(8))), &
                c_loc(local(j(1), j(2), j(3), j(4), j(5), j(6), j(7), j(8)))]
    end subroutine
end subroutine

subroutine complex_1(tensor, context, local, placement, stat, errmsg)
    complex(c_double), pointer, intent(in) :: local(:)
    include "any_array.inc"
contains
    subroutine locate(plain)
        complex(c_double), target, intent(in) :: plain(:)
        seen = [c_loc(plain(i(1))), c_loc(local(j(1)))]
    end subroutine
end subroutine

subroutine complex_2(tensor, context, local, placement, stat, errmsg)
    complex(c_double), pointer, intent(in) :: local(:, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        complex(c_double), target, intent(in) :: plain(:, :)
        seen = [c_loc(plain(i(1), i(2))), c_loc(local(j(1), j(2)))]
    end subroutine
end subroutine

subroutine complex_3(tensor, context, local, placement, stat, errmsg)
    complex(c_double), pointer, intent(in) :: local(:, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        complex(c_double), target, intent(in) :: plain(:, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3))), c_loc(local(j(1), j(2), j(3)))]
    end subroutine
end subroutine

subroutine complex_4(tensor, context, local, placement, stat, errmsg)
    complex(c_double), pointer, intent(in) :: local(:, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        complex(c_double), target, intent(in) :: plain(:, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4))), c_loc(local(j(1), j(2), j(3), j(4)))]
    end subroutine
end subroutine

subroutine complex_5(tensor, context, local, placement, stat, errmsg)
    complex(c_double), pointer, intent(in) :: local(:, :, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        complex(c_double), target, intent(in) :: plain(:, :, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4), i(5))), c_loc(local(j(1), j(2), j(3), j(4), j(5)))]
    end subroutine
end subroutine

subroutine complex_6(tensor, context, local, placement, stat, errmsg)
    complex(c_double), pointer, intent(in) :: local(:, :, :, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        complex(c_double), target, intent(in) :: plain(:, :, :, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4), i(5), i(6))), c_loc(local(j(1), j(2), j(3), j(4), j(5), j(6)))]
    end subroutine
end subroutine

subroutine complex_7(tensor, context, local, placement, stat, errmsg)
    complex(c_double), pointer, intent(in) :: local(:, :, :, :, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        complex(c_double), target, intent(in) :: plain(:, :, :, :, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4), i(5), i(6), i(7))), &
                c_loc(local(j(1), j(2), j(3), j(4), j(5), j(6), j(7)))]
    end subroutine
end subroutine

subroutine complex_8(tensor, context, local, placement, stat, errmsg)
    complex(c_double), pointer, intent(in) :: local(:, :, :, :, :, :, :, :)
    include "any_array.inc"
contains
    subroutine locate(plain)
        complex(c_double), target, intent(in) :: plain(:, :, :, :, :, :, :, :)
        seen = [c_loc(plain(i(1), i(2), i(3), i(4), i(5), i(6), i(7), i(8))), &
                c_loc(local(j(1), j(2), j(3), j(4), j(5), j(6), j(7), j(8)))]
    end subroutine
end subroutine
